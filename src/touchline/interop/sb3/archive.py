"""An SB3 model's zip: its JSON and its tensors. Its pickles are read only as plain data."""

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

_MASKABLE_POLICIES = "sb3_contrib.common.maskable.policies"
# This is the one table of SB3's algorithms: ours, by the module of a zip's policy class.
_ALGORITHMS = {
    "stable_baselines3.common.policies": "ppo",
    "stable_baselines3.dqn.policies": "dqn",
    "stable_baselines3.sac.policies": "sac",
    "stable_baselines3.td3.policies": "td3",
    _MASKABLE_POLICIES: "ppo",
    "sb3_contrib.common.recurrent.policies": "ppo_lstm",
    "sb3_contrib.qrdqn.policies": "qrdqn",
    "sb3_contrib.tqc.policies": "tqc",
    "sb3_contrib.ars.policies": "ars",
    "sb3_contrib.crossq.policies": "crossq",
}
_VARIABLES_MEMBERS = ("pytorch_variables.pth", "tensors.pth")  # SB3 reads either name
_PICKLE_KEY = ":serialized:"
_ZIP_SIGNATURE = b"PK\x03\x04"


def is_zip(path: Path) -> bool:
    """Tell a zip by its name or its content. SB3 adds no suffix to a name such as `ppo_0.99`."""
    if path.suffix == ".zip":
        return True
    try:
        with path.open("rb") as file:
            return file.read(len(_ZIP_SIGNATURE)) == _ZIP_SIGNATURE
    except OSError:
        return False


class Sb3Zip:
    """What SB3's `save` wrote.

    Attributes:
        path: the file.
        data: the model's attributes, as JSON.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self.data: dict[str, Any] = json.loads(self._read("data"))

    @property
    def algo(self) -> str:
        """Our name for the model's algorithm. Settings tell apart those that share a policy."""
        data = self.data
        module = data["policy_class"]["__module__"]
        if module not in _ALGORITHMS:
            raise InputError(
                f"{self.path} has a policy class from {module}, and only SB3's own can be imported."
            )
        if _ALGORITHMS[module] == "ppo":
            if "cg_max_steps" in data:
                return "trpo"
            return "ppo" if "clip_range" in data or "n_epochs" in data else "a2c"
        is_ddpg = data.get("policy_delay") == 1 and data.get("target_noise_clip") == 0
        return "ddpg" if is_ddpg else _ALGORITHMS[module]

    @property
    def policy_class(self) -> str:
        """The name of the policy's class."""
        return str(_unpickled(self.data["policy_class"]).name)

    @property
    def is_masked(self) -> bool:
        """Whether the model is a MaskablePPO."""
        return self.data["policy_class"]["__module__"] == _MASKABLE_POLICIES

    @property
    def policy_kwargs(self) -> dict[str, Any]:
        """The policy's arguments, with classes as import paths, and without those left at None."""
        given = self.data.get("policy_kwargs") or {}
        return {
            key: _unprinted(value)
            for key, value in given.items()
            if not key.startswith(":") and value is not None
        }

    @property
    def shows_normalisation(self) -> bool:
        """Whether the zip tells of a VecNormalize, as only those of on-policy models can.

        They keep an unnormalised observation just when there is one.
        """
        is_on_policy = "buffer_size" not in self.data
        return is_on_policy and self.data.get("_last_original_obs") is not None

    def number(self, name: str) -> float:
        """Return an attribute of the model, or 0 if it was not saved."""
        value = self.data.get(name) or 0
        if isinstance(value, dict):  # NumPy's numbers are pickled
            value = _unpickled(value)
        return as_array(value).item()

    def tensors(self, member: str) -> dict[str, Tensor]:
        """Return the tensors in one of the zip's `.pth` files, on the CPU."""
        return torch.load(io.BytesIO(self._read(member)), map_location="cpu", weights_only=True)

    def variable(self, name: str) -> Tensor | None:
        """Return a tensor from outside the policy, or None if the model has none of that name."""
        with zipfile.ZipFile(self.path) as archive:
            members = [member for member in _VARIABLES_MEMBERS if member in archive.namelist()]
        if not members:
            return None
        variables = self.tensors(members[0]) or {}  # old releases may store None
        return variables.get(name)

    def space(self, name: str) -> spaces.Space:
        """Return `observation_space` or `action_space`, of Gymnasium or of any release of Gym."""
        fields = self.data[name]
        try:
            return from_record(_unpickled(fields))
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            # A subclass in the user's script is pickled with its code, but is still printed.
            space = from_printed_fields(fields, needs_bounds=name == "action_space")
            if space is None:
                message = f"{self.path} has an {name} that cannot be read: {error}."
                raise InputError(message) from error
            return space

    def _read(self, member: str) -> bytes:
        with zipfile.ZipFile(self.path) as archive:
            if archive.getinfo(member).file_size > MAX_MEMBER_BYTES:
                raise InputError(
                    f"{self.path}: {member} is larger than the limit of {MAX_MEMBER_BYTES:,} bytes."
                )
            return archive.read(member)


def _unpickled(fields: dict[str, Any]) -> Any:
    return plain(base64.b64decode(fields[_PICKLE_KEY]))


def _unprinted(value: Any) -> Any:
    """Undo SB3's printing of what JSON cannot hold, such as a class or one of NumPy's numbers."""
    if not isinstance(value, str):
        return value
    if re.fullmatch(r"True|False|-?\d+(\.\d+)?(e[+-]\d+)?", value):
        return json.loads(value.lower())
    return re.sub(r"^<class '(.*)'>$", r"\1", value)
