"""`python -m pstop.workflows`, which lets a job script name its interpreter."""

import sys

from pstop.workflows.cli import main

if __name__ == "__main__":
    sys.exit(main())
