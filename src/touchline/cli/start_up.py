"""The slow part of a command's start, which waits until its settings have passed."""

import gc
import importlib
import sys


def import_the_trainer() -> None:
    """Import torch and all that trains, with the garbage collector off.

    What an import makes lasts, so passes over it are wasted. They take a fifth of the start-up.
    """
    if "torch" in sys.modules:
        return
    gc.disable()
    try:
        importlib.import_module("touchline.runs.training")
        gc.freeze()
    finally:
        gc.enable()
