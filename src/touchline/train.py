"""`python -m touchline.train`, for scripts that say `python -m rl_zoo3.train`."""

import sys

from touchline.cli import main

if __name__ == "__main__":
    sys.exit(main(["train", *sys.argv[1:]]))
