import sys

from lnl_jax.cli import main

sys.exit(main())
