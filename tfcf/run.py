"""`python -m tfcf.run`, short for `python -m tfcf run`."""

import sys

from tfcf.cli import main

if __name__ == "__main__":
    sys.exit(main(["run", *sys.argv[1:]]))
