"""Score the audit on sets with true labels: python experiments/score_audit.py CASES --out runs/audit"""

import sys

from lnl_jax.sweeps.audits.cli import main

if __name__ == "__main__":
    sys.exit(main())
