"""Make a benchmark's embeddings: python experiments/embed.py --config=cifar100_sym50 --out cifar100.npz"""

import sys

from lnl_jax import hardware

if __name__ == "__main__":
    hardware.keep_freed_memory()  # before the next import starts threads
    from lnl_jax.experiment.embeddings import main

    sys.exit(main())
