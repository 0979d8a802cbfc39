"""An SB3 model's zip: its JSON and its tensors. What it holds pickled is never decoded."""

import io
import json
import re
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor

from touchline.errors import InputError

MAX_MEMBER_BYTES = 2**31
_ALGORITHMS = {
    "stable_baselines3.common.policies": "ppo",
    "stable_baselines3.dqn.policies": "dqn",
    "stable_baselines3.sac.policies": "sac",
    "stable_baselines3.td3.policies": "td3",
    "sb3_contrib.common.recurrent.policies": "ppo_lstm",
    "sb3_contrib.qrdqn.policies": "qrdqn",
    "sb3_contrib.tqc.policies": "tqc",
    "sb3_contrib.ars.policies": "ars",
    "sb3_contrib.crossq.policies": "crossq",
}
# These belong to training, or are given again elsewhere.
_NOT_ARCHITECTURE = ("optimizer_class", "optimizer_kwargs", "use_sde")


class Sb3Zip:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.data: dict[str, Any] = json.loads(self._read("data"))

    @property
    def algo(self) -> str:
        data, module = self.data, self.data["policy_class"]["__module__"]
        if module not in _ALGORITHMS:
            raise InputError(f"{self.path} has a policy class from {module}, and only SB3's own can be imported.")
        if _ALGORITHMS[module] == "ppo":
            return "trpo" if "cg_max_steps" in data else "ppo" if "clip_range" in data else "a2c"
        is_ddpg = (data.get("policy_delay"), data.get("target_noise_clip")) == (1, 0)
        return "ddpg" if is_ddpg else _ALGORITHMS[module]

    @property
    def policy_kwargs(self) -> dict[str, Any]:
        """With classes as their import paths."""
        given = {k: v for k, v in self.data["policy_kwargs"].items() if k[0] != ":" and k not in _NOT_ARCHITECTURE}
        return {key: re.sub(r"^<class '(.*)'>$", r"\1", v) if isinstance(v, str) else v for key, v in given.items()}

    @property
    def shows_normalisation(self) -> bool:
        """Only on-policy models tell: they keep an unnormalised observation just when there is a normaliser."""
        return "buffer_size" not in self.data and self.data.get("_last_original_obs") is not None

    def tensors(self, member: str) -> dict[str, Tensor]:
        return torch.load(io.BytesIO(self._read(member)), map_location="cpu", weights_only=True)

    def shape(self, name: str) -> tuple[int, ...] | None:
        """Of `observation_space` or `action_space`; None for a Dict."""
        shape = self.data[name].get("_shape", self.data[name].get("shape"))
        return None if shape is None else tuple(shape)

    def space(self, name: str) -> spaces.Space:
        """From its printed fields. Long arrays are cut short there, so their bounds are known only if all are alike."""
        fields, shape = self.data[name], self.shape(name)
        match re.sub(r".*\.|'>", "", fields[":type:"]):
            case "Discrete":
                return spaces.Discrete(int(fields["n"]), start=int(fields.get("start", 0)))
            case "MultiDiscrete":
                return spaces.MultiDiscrete(_numbers(fields["nvec"]).reshape(shape or ()))
            case "MultiBinary" if shape:
                return spaces.MultiBinary(shape if len(shape) > 1 else shape[0])
            case "Box" if shape is not None:
                low, high = (_numbers(fields[bound]) for bound in ("low", "high"))
                if low.size == high.size == np.prod(shape):
                    low, high = (bound.astype(fields["dtype"]).reshape(shape) for bound in (low, high))
                    return spaces.Box(low, high, dtype=fields["dtype"])
                if name == "observation_space":
                    return spaces.Box(low.min(), high.max(), shape, fields["dtype"])
        raise InputError(f"{self.path} does not spell out its {name}. Say which env it is for, with --env.")

    def _read(self, member: str) -> bytes:
        with zipfile.ZipFile(self.path) as archive:
            if archive.getinfo(member).file_size > MAX_MEMBER_BYTES:
                raise InputError(f"{self.path}: {member} is larger than the limit of {MAX_MEMBER_BYTES:,} bytes.")
            return archive.read(member)


def _numbers(printed: str) -> np.ndarray:
    return np.array([word for word in re.split(r"[\[\]\s]+", printed) if word not in ("", "...")], float)
