"""An SB3 model's zip: its JSON and its tensors. What it holds pickled is read only as plain data."""

import base64
import io
import json
import re
import zipfile
from pathlib import Path
from typing import Any

import torch
from gymnasium import spaces
from torch import Tensor

from touchline.base.errors import InputError
from touchline.interop.sb3.plain_pickle import as_array, plain
from touchline.interop.sb3.spaces import from_printed_fields, from_record

MAX_MEMBER_BYTES = 2**31
_MASKABLE = "sb3_contrib.common.maskable.policies"
_ALGORITHMS = {
    "stable_baselines3.common.policies": "ppo",
    "stable_baselines3.dqn.policies": "dqn",
    "stable_baselines3.sac.policies": "sac",
    "stable_baselines3.td3.policies": "td3",
    _MASKABLE: "ppo",
    "sb3_contrib.common.recurrent.policies": "ppo_lstm",
    "sb3_contrib.qrdqn.policies": "qrdqn",
    "sb3_contrib.tqc.policies": "tqc",
    "sb3_contrib.ars.policies": "ars",
    "sb3_contrib.crossq.policies": "crossq",
}
_VARIABLES = ("pytorch_variables.pth", "tensors.pth")  # SB3 reads either name
_PICKLED = ":serialized:"


def is_zip(path: Path) -> bool:
    """SB3 adds no suffix to a name that has a dot, such as `ppo_0.99`, so the content tells too."""
    if path.suffix == ".zip":
        return True
    try:
        with path.open("rb") as file:
            return file.read(4) == b"PK\x03\x04"
    except OSError:
        return False


class Sb3Zip:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.data: dict[str, Any] = json.loads(self._read("data"))

    @property
    def algo(self) -> str:
        data, module = self.data, self.data["policy_class"]["__module__"]
        if module not in _ALGORITHMS:
            raise InputError(
                f"{self.path} has a policy class from {module}, and only SB3's own can be imported."
            )
        if _ALGORITHMS[module] == "ppo":
            is_ppo = "clip_range" in data or "n_epochs" in data
            return "trpo" if "cg_max_steps" in data else "ppo" if is_ppo else "a2c"
        is_ddpg = (data.get("policy_delay"), data.get("target_noise_clip")) == (1, 0)
        return "ddpg" if is_ddpg else _ALGORITHMS[module]

    @property
    def is_masked(self) -> bool:
        return self.data["policy_class"]["__module__"] == _MASKABLE

    @property
    def policy_kwargs(self) -> dict[str, Any]:
        """With classes as their import paths. Those that are None are left out, as None means the default."""
        given = self.data.get("policy_kwargs") or {}
        return {
            key: _unprinted(value)
            for key, value in given.items()
            if key[0] != ":" and value is not None
        }

    @property
    def shows_normalisation(self) -> bool:
        """Only on-policy models tell: they keep an unnormalised observation just when there is a normaliser."""
        return "buffer_size" not in self.data and self.data.get("_last_original_obs") is not None

    def number(self, name: str) -> float:
        """An attribute of the model, which is pickled if it is one of NumPy's numbers. 0 if it was not saved."""
        value = self.data.get(name) or 0
        return as_array(_record(value) if isinstance(value, dict) else value).item()

    def tensors(self, member: str) -> dict[str, Tensor]:
        return torch.load(io.BytesIO(self._read(member)), map_location="cpu", weights_only=True)

    def variable(self, name: str) -> Tensor | None:
        """A tensor from outside the policy. Old releases store None for one that the model does not have."""
        with zipfile.ZipFile(self.path) as archive:
            members = [member for member in _VARIABLES if member in archive.namelist()]
        return (self.tensors(members[0]) or {}).get(name) if members else None

    def space(self, name: str) -> spaces.Space:
        """`observation_space` or `action_space`, of Gymnasium or of any release of Gym."""
        fields = self.data[name]
        try:
            return from_record(_record(fields))
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            # A subclass that the user's script defines is pickled with its code, but is still printed.
            if (space := from_printed_fields(fields, needs_bounds=name == "action_space")) is None:
                raise InputError(
                    f"{self.path} has an {name} that cannot be read: {error}."
                ) from error
            return space

    def _read(self, member: str) -> bytes:
        with zipfile.ZipFile(self.path) as archive:
            if archive.getinfo(member).file_size > MAX_MEMBER_BYTES:
                raise InputError(
                    f"{self.path}: {member} is larger than the limit of {MAX_MEMBER_BYTES:,} bytes."
                )
            return archive.read(member)


def _record(fields: dict[str, Any]) -> Any:
    return plain(base64.b64decode(fields[_PICKLED]))


def _unprinted(value: Any) -> Any:
    """SB3 prints whatever JSON cannot hold, such as a class or one of NumPy's numbers."""
    if not isinstance(value, str):
        return value
    if re.fullmatch(r"True|False|-?\d+(\.\d+)?(e[+-]\d+)?", value):
        return json.loads(value.lower())
    return re.sub(r"^<class '(.*)'>$", r"\1", value)
