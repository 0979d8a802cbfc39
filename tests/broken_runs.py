"""Runs that have crashed, and their resumes."""

from pathlib import Path

import pytest
from toy_callbacks import Crash, Mishap

import touchline

SMALL = {"policy_kwargs": {"net_arch": [8]}}


def broken(train, *arguments, at=150, **options):
    """A run that crashed some steps after its checkpoint at step 106."""
    usual = {
        "n_timesteps": 256,
        "save_freq": 106,
        "log_folder": "broken",
        "callbacks": [Mishap(at)],
    }
    with pytest.raises(Crash):
        train(*arguments, **usual | options)
    return next(Path("broken").glob("*/*"))


def resume(path, **options):
    return touchline.resume(path, callbacks=[Mishap()], verbose=0, **options)
