"""These tests use only what the release made public, so that they pass unchanged ever after."""

import runpy
import sys

import pytest


@pytest.fixture
def shell(capsys, monkeypatch):
    """Run `python -m MODULE WORDS` in this process, check its status, and return its output."""

    def run(*words, module="touchline", status=0):
        monkeypatch.setattr(sys, "argv", [module, *map(str, words)])
        capsys.readouterr()
        with pytest.raises(SystemExit) as ending:
            runpy.run_module(module, run_name="__main__")
        printed = capsys.readouterr()
        assert (ending.value.code or 0) == status, printed.err + printed.out
        return printed.err if status else printed.out

    return run
