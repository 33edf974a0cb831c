"""Make a benchmark's embeddings: python experiments/embed.py --config=cifar100_sym50 --out cifar100.npz"""

import sys

from lnl_jax.experiment.embeddings import main

if __name__ == "__main__":
    sys.exit(main())
