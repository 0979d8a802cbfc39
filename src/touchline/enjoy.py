"""`python -m touchline.enjoy`, for scripts that say `python -m rl_zoo3.enjoy`."""

import sys

from touchline.cli import main

if __name__ == "__main__":
    sys.exit(main(["enjoy", *sys.argv[1:]]))
