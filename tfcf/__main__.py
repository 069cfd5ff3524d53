"""`python -m tfcf`."""

import sys

from tfcf.cli import main

if __name__ == "__main__":
    sys.exit(main())
