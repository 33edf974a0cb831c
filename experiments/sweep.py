"""Compare methods: python experiments/sweep.py --methods ce hambr --configs digits_open40 --out runs/digits"""

import sys

from lnl_jax import hardware

if __name__ == "__main__":
    hardware.keep_freed_memory()  # before the next import starts threads
    from lnl_jax.sweeps.cli import main

    sys.exit(main())
