"""Time lnl_jax beside its peers: python experiments/benchmark.py --help"""

import sys
from pathlib import Path

from lnl_jax import hardware

# Each measurement has a process of its own, which also imports this file before anything that starts threads.
hardware.keep_freed_memory()

if __name__ == "__main__":
    from speed.cli import main

    sys.exit(main(Path(__file__).parent))
