"""Train one method on a benchmark: python experiments/run.py --config=cifar100_asym40"""

import sys

from lnl_jax.experiment.cli import main

if __name__ == "__main__":
    sys.exit(main())
