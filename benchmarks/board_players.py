"""Players that search, for tic-tac-toe and connect four. Each picks evenly among its best moves.

An observation's two planes hold the mover's own marks, and then the other player's.
"""

from functools import cache

import numpy as np

ROWS = [(0, 1, 2), (3, 4, 5), (6, 7, 8)]
LINES = [*ROWS, *zip(*ROWS, strict=True), (0, 4, 8), (2, 4, 6)]


def perfect(observation, rng):
    """Play tic-tac-toe by a search to the end of the game."""
    planes = observation["observation"].reshape(9, 2)
    own, other = (frozenset(np.flatnonzero(plane).tolist()) for plane in planes.T)
    return any_best(results_of_moves(own, other), rng)


@cache
def results_of_moves(own, other):
    """Return for each free square 1, 0 or -1: how the game ends after it, with perfect play."""
    results = {}
    for square in sorted(set(range(9)) - own - other):
        marks = own | {square}
        if any(marks.issuperset(line) for line in LINES):
            results[square] = 1
        else:
            results[square] = -max(results_of_moves(other, marks).values(), default=0)
    return results


def two_ply(observation, rng):
    """Play connect four: win at once if that can be done, and else allow no win in reply."""
    planes = observation["observation"]
    board = planes[..., 0] - planes[..., 1]
    results = {}
    for column, after, has_won in drops(board):
        results[column] = 1 if has_won else -any(wins for _, _, wins in drops(-after))
    return any_best(results, rng)


def drops(board):
    """Yield each open column, the board once a 1 has been dropped there, and whether that wins."""
    for column in np.flatnonzero(board[0] == 0):
        after = board.copy()
        after[np.flatnonzero(board[:, column] == 0)[-1], column] = 1
        yield int(column), after, has_four(after == 1)


def has_four(own):
    across = own[:, :-3] & own[:, 1:-2] & own[:, 2:-1] & own[:, 3:]
    down = own[:-3] & own[1:-2] & own[2:-1] & own[3:]
    falling = own[:-3, :-3] & own[1:-2, 1:-2] & own[2:-1, 2:-1] & own[3:, 3:]
    rising = own[3:, :-3] & own[2:-1, 1:-2] & own[1:-2, 2:-1] & own[:-3, 3:]
    return any(lines.any() for lines in (across, down, falling, rising))


def any_best(results, rng):
    best = max(results.values())
    return rng.choice([move for move, result in results.items() if result == best])
