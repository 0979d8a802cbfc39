"""`python -m touchline`, which is the same as `touchline`."""

import sys

from touchline.cli import main

if __name__ == "__main__":
    sys.exit(main())
