"""Repeat a paper's study: python experiments/study.py plugin --small --out runs/plugin"""

import sys

from lnl_jax import hardware

if __name__ == "__main__":
    hardware.keep_freed_memory()  # before the next import starts threads
    from lnl_jax.sweeps.studies.cli import main

    sys.exit(main())
