"""Compare methods: python experiments/sweep.py --methods ce hambr --configs digits_open40 --out runs/digits"""

import sys

from lnl_jax.sweeps.cli import main

if __name__ == "__main__":
    sys.exit(main())
