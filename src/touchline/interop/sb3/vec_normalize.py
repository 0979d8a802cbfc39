"""The statistics and the options in a pickle of SB3's VecNormalize, of any release."""

from pathlib import Path
from typing import Any

import numpy as np
import torch

from touchline.base.errors import InputError
from touchline.envs.format.spaces import ROOT
from touchline.interop import fit
from touchline.interop.sb3.archive import Sb3Zip
from touchline.interop.sb3.plain_pickle import Record, as_floats, as_mapping, read_plain
from touchline.interop.sb3.zoo_folder import ZooFolder
from touchline.parts.experience.policy import Policy

_NO_STATISTICS = "none"  # what the user gives to say that a model had no VecNormalize
# This stands for a clip at infinity, which settings cannot hold.
_NO_LIMIT = float(np.finfo(np.float32).max)


class VecNormalizeFile:
    """What `VecNormalize.save` wrote at `path`, read as plain data."""

    def __init__(self, path: Path) -> None:
        self.path = path
        record = read_plain(path)
        state = record.state if isinstance(record, Record) else None
        if not (isinstance(state, dict) and "ret_rms" in state):
            raise InputError(f"{path} is not a pickle of VecNormalize.")
        self._state: dict[str, Any] = state

    @property
    def settings(self) -> dict[str, Any]:
        """The value of the setting `normalize`."""
        keys = self._state.get("norm_obs_keys")  # old releases have none, and normalise every entry
        return {
            "norm_obs": bool(self._number("norm_obs")),
            "norm_reward": bool(self._number("norm_reward")),
            "clip_obs": min(self._number("clip_obs"), _NO_LIMIT),
            "clip_reward": min(self._number("clip_reward"), _NO_LIMIT),
            "gamma": self._number("gamma"),
            "epsilon": self._number("epsilon"),
            "norm_obs_keys": None if keys is None else list(keys),
        }

    @property
    def observations(self) -> dict[str, dict[str, torch.Tensor]]:
        """The mean, variance and count of each normalised entry."""
        if not self._number("norm_obs"):
            return {}
        stored = self._state["obs_rms"]
        if isinstance(stored, Record) and not stored.entries:
            return {ROOT: _moments(stored)}
        return {key: _moments(each) for key, each in as_mapping(stored).items()}

    def copy_to(self, policy: Policy) -> None:
        """Give the policy the statistics of the observations and of the returns."""
        ours = policy.pipeline.moments
        theirs = self.observations
        differences = fit.in_weights(
            {key: moments.mean for key, moments in ours.items()},
            {key: moments["mean"] for key, moments in theirs.items()},
        )
        fit.refuse(differences, f"The statistics in {self.path} do not fit the model")
        for key, moments in ours.items():
            moments.load_state_dict(theirs[key])
        returns = _moments(self._state["ret_rms"])
        policy.carried |= {f"return_{name}": value for name, value in returns.items()}

    def _number(self, name: str) -> float:
        return as_floats(self._state[name]).item()


def find_vec_normalize(
    model: Sb3Zip, zoo: ZooFolder | None, named: str | None
) -> VecNormalizeFile | None:
    """Return the file that the user has `named`, or else the Zoo's. None if the model had none."""
    if named == _NO_STATISTICS:
        return None
    path = None
    if named:
        path = Path(named)
    elif zoo is not None:
        path = zoo.statistics
    if path is not None and path.exists():
        return VecNormalizeFile(path)

    normalize = zoo.settings.get("normalize") if zoo else None
    if named or model.shows_normalisation or normalize not in (None, False, "False"):
        raise InputError(
            f"{model.path} was trained with normalisation, and "
            f"{path or 'the file of its statistics'} is missing. Without that it would act "
            "wrongly. Name the file in `touchline import --vecnormalize`."
        )
    return None


def _moments(record: Record) -> dict[str, torch.Tensor]:
    names = ("mean", "var", "count")
    return {name: torch.from_numpy(as_floats(record.state[name])) for name in names}
