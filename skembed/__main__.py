"""Entry point for `python -m skembed`."""

import sys

from skembed._cli import main

if __name__ == "__main__":
    sys.exit(main())
