"""A run folder that RL Baselines3 Zoo wrote, or one as its `push_to_hub` lays it out."""

import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from touchline.base.errors import InputError
from touchline.settings.yaml_file import flawless, read_with_flaws

_FILES_ON_THE_HUB = ("args.yml", "config.yml", "env_kwargs.yml")
_CHECKPOINT_NAME = re.compile(r"rl_model_(\d+)_steps\.zip")
# These keys of either file say what a model sees, and which run it is.
_NEEDED_KEYS = (
    "algo",
    "env",
    "env_kwargs",
    "env_wrapper",
    "frame_stack",
    "gym_packages",
    "n_timesteps",
    "normalize",
    "vec_env_wrapper",
)


@dataclass(frozen=True)
class ZooFolder:
    """The files of one of the Zoo's runs.

    Attributes:
        path: the run's folder, which holds the models.
        inner: the folder of the settings and the statistics. It is named after the env, or on
            the Hub is `path` itself.
    """

    path: Path
    inner: Path

    @classmethod
    def around(cls, path: Path) -> Self | None:
        """Return the Zoo's run that `path` is, or is a model of. None if there is no such run."""
        folder = path if path.is_dir() else path.parent
        if _is_from_the_hub(folder):
            return cls(folder, folder)
        candidates = sorted(found.parent for found in folder.glob("*/args.yml"))
        candidates = [inner for inner in candidates if not _is_from_the_hub(inner)]
        if len(candidates) > 1 and path.is_file():
            candidates = [inner for inner in candidates if inner.name == path.stem]
        if len(candidates) == 1 and (candidates[0] / "config.yml").exists():
            return cls(folder, candidates[0])
        return None

    @property
    def final_model(self) -> Path:
        """The zip of the model at the run's end."""
        if self.inner != self.path:
            return self.path / f"{self.inner.name}.zip"
        name = f"{self.arguments.get('algo')}-{self.arguments.get('env')}"
        return self.path / f"{name.replace('/', '-')}.zip"

    @property
    def best_model(self) -> Path:
        """The zip of the model that evaluated best."""
        return self.path / "best_model.zip"

    @property
    def statistics(self) -> Path:
        """The pickle of VecNormalize, if the run had one."""
        return self.inner / ("vec_normalize.pkl" if self.inner == self.path else "vecnormalize.pkl")

    @cached_property
    def arguments(self) -> dict[str, Any]:
        """The run's command line."""
        return _read_mapping(self.inner / "args.yml")

    @cached_property
    def settings(self) -> dict[str, Any]:
        """The run's entry as it was typed, with the overrides of the command line."""
        settings = _read_mapping(self.inner / "config.yml")
        if (self.arguments.get("n_timesteps") or 0) > 0:
            settings["n_timesteps"] = self.arguments["n_timesteps"]
        if self.arguments.get("env_kwargs"):
            settings["env_kwargs"] = self.arguments["env_kwargs"]
        return settings

    def checkpoints(self) -> dict[int, Path]:
        """Return the checkpoints' zips by their steps, from the oldest."""
        found = []
        for path in self.path.glob("*.zip"):
            if match := _CHECKPOINT_NAME.fullmatch(path.name):
                found.append((int(match[1]), path))
        return dict(sorted(found))


def _is_from_the_hub(folder: Path) -> bool:
    return all((folder / name).exists() for name in _FILES_ON_THE_HUB)


def _read_mapping(path: Path) -> dict[str, Any]:
    """Read one of the Zoo's YAML files.

    A value that is not needed may be an object, such as a schedule. The reason that it cannot be
    read then stands for it.
    """
    content = read_with_flaws(path)
    if not isinstance(content, dict):
        flawless(content)
        raise InputError(f"{path} must map names to values.")
    for key, value in content.items():
        try:
            flawless(value)
        except InputError as error:
            if key in _NEEDED_KEYS:
                raise
            content[key] = str(error)
    return content
