"""Train one method on a benchmark: python experiments/run.py --config=cifar100_asym40"""

import sys

from lnl_jax import hardware

if __name__ == "__main__":
    hardware.keep_freed_memory()  # before the next import starts threads
    from lnl_jax.experiment.cli import main

    sys.exit(main())
