"""What a missing extra says."""

import shlex
import tomllib
from pathlib import Path

import pettingzoo
import pytest
from packaging.requirements import Requirement

import touchline
from touchline.base import references

PROJECT = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]


@pytest.mark.parametrize("extra", ["box2d", "mujoco", "minari", "mpe"])
def test_the_command_installs_the_extras_own_packages_and_needs_no_clone(extra):
    pip, install, *packages = shlex.split(references.install_command(extra))
    assert (pip, install) == ("pip", "install")
    declared = PROJECT["optional-dependencies"][extra]
    assert set(map(Requirement, packages)) == set(map(Requirement, declared))


@pytest.mark.parametrize(
    ("env", "extra"),
    [
        ("lbforaging:Foraging-5x5-2p-1f-v3", "lbforaging"),
        ("rware:rware-tiny-2ag-v2", "rware"),
        ("pettingzoo/mpe/simple_tag-v4", "mpe"),
        ("pettingzoo/mpe2.simple_spread_v4", "mpe"),
    ],
)
def test_an_env_whose_package_is_missing_names_its_extra(env, extra, monkeypatch):
    monkeypatch.setattr(references, "find_spec", lambda name: None)
    # An earlier test may have imported mpe2, which registers its tasks.
    monkeypatch.delitem(pettingzoo.parallel_registry, "mpe/simple_tag-v4", raising=False)
    with pytest.raises(touchline.InputError, match=f"needs the {extra} extra: pip install"):
        touchline.train("mappo", env, n_timesteps=1, eval_freq=0)
