"""The ranges in pyproject.toml, held to what `.ci/lowest.py` has shown."""

import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[2]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
RANGES = {
    canonicalize_name(requirement.name): requirement.specifier
    for names in (PROJECT["dependencies"], *PROJECT["optional-dependencies"].values())
    for requirement in map(Requirement, names)
}


@pytest.mark.parametrize(
    ("name", "version"),
    [
        ("opencv-python-headless", "4.10.0.82"),  # built for NumPy 1
        ("matplotlib", "3.8.3"),  # requires NumPy 1
        ("onnxscript", "0.5.7"),  # lacks the module that torch's exporter imports
        (
            "tensorboard",
            "2.20.0",
        ),  # its command imports pkg_resources, which setuptools has dropped
    ],
)
def test_releases_that_are_known_to_fail_are_ruled_out(name, version):
    assert version not in RANGES[name]


def test_the_tested_versions_lie_in_the_ranges():
    lines = (ROOT / "constraints.txt").read_text().splitlines()
    pins = [line.split("==") for line in lines if not line.startswith("#")]
    assert [
        name
        for name, version in pins
        if version not in RANGES.get(canonicalize_name(name), [version])
    ] == []
