"""The program of a rank that rank 0 has started. Rank 0 reports whatever goes wrong in the run."""

import logging
import pickle
import sys

from touchline.base.processes import connect_to_parent


def _serve() -> int:
    place, pickled = connect_to_parent().recv()

    # This imports torch, for which rank 0 need not wait.
    from touchline.runs.ranks.launching import follow_with

    logging.basicConfig(format=f"Rank {place.rank}: %(message)s")
    inputs, marks = pickle.loads(pickled)  # it comes from the parent process, never from a file
    with inputs.installed():
        try:
            follow_with(place, inputs, marks).run()
        except (Exception, KeyboardInterrupt):
            return 1
    return 0


if __name__ == "__main__":
    sys.exit(_serve())
