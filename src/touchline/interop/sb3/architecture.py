"""The settings that build an SB3 policy's network again.

Sizes are read from the weights. The zip's `policy_kwargs` leave out the defaults, and SB3 has
changed both those and the meaning of `net_arch` between releases.
"""

import re
from typing import Any

import torch
from gymnasium import spaces
from torch import Tensor

from touchline.base.errors import InputError
from touchline.envs.format.spaces import is_byte_image
from touchline.interop.sb3.archive import Sb3Zip
from touchline.interop.sb3.weights import ACTOR_LAYERS, CRITIC_LAYERS, OFF_POLICY_ACTOR_LAYERS

Weights = dict[str, Tensor]

_SB3_ENCODERS = "stable_baselines3.common.torch_layers."
_DENSE_AFTER_CNN = re.compile(r"features_extractor\..*linear\.0\.weight$")
# These belong to training, or are found elsewhere.
_NOT_TAKEN = (
    "device",
    "features_extractor_kwargs",
    "lstm_kwargs",
    "optimizer_class",
    "optimizer_kwargs",
    "sde_net_arch",
    "use_sde",
)


def network_settings(model: Sb3Zip, weights: Weights, seen: spaces.Space) -> dict[str, Any]:
    """The top-level settings of the network, which reads observations in the space `seen`."""
    given = model.policy_kwargs
    encoder = str(given.get("features_extractor_class", _SB3_ENCODERS))
    if not encoder.startswith(_SB3_ENCODERS):
        limit = "Only SB3's MLPs and CNNs can be imported."
        raise InputError(f"{model.path} has its own encoder, {encoder}. {limit}")
    lstm = given.get("lstm_kwargs", {})
    if not isinstance(lstm, dict) or lstm.keys() - {"dropout"}:  # dropout changes no prediction
        raise InputError(f"{model.path} has lstm_kwargs={lstm}, which cannot be imported.")

    kwargs = {key: value for key, value in given.items() if key not in _NOT_TAKEN}
    kwargs |= _layers(model.algo, weights) | _encoder(weights, seen)
    if isinstance(seen, spaces.Dict):
        policy = "MultiInputPolicy"
    else:
        policy = "CnnPolicy" if "features_extractor_kwargs" in kwargs else "MlpPolicy"
    settings = {"policy": policy, "policy_kwargs": kwargs, "use_sde": bool(model.number("use_sde"))}
    if model.algo == "tqc":
        # It is no part of the network, but its default may not suit n_quantiles.
        settings["top_quantiles_to_drop_per_net"] = 0
    return settings


def has_a_noise_network(model: Sb3Zip, weights: Weights) -> bool:
    """Whether gSDE's noise came from layers of its own, or from the raw features."""
    has_layers = any("sde_features_extractor." in name for name in weights)
    reads_the_features = model.policy_kwargs.get("sde_net_arch") == []
    return bool(model.number("use_sde")) and (has_layers or reads_the_features)


def _named(weights: Weights, prefix: str) -> list[Tensor]:
    return [weight for name, weight in weights.items() if name.startswith(prefix)]


def _layers(algo: str, weights: Weights) -> dict[str, Any]:
    def hidden(*prefixes: str) -> list[int]:
        layers = [weight for prefix in prefixes for weight in _named(weights, prefix)]
        return [len(weight) for weight in layers if weight.ndim == 2][:-1]

    if algo in ("dqn", "qrdqn"):
        return {"net_arch": hidden("q_net.q_net.", "quantile_net.quantile_net.")}
    if algo in ("ppo", "a2c", "ppo_lstm"):
        return {"net_arch": {"pi": hidden(*ACTOR_LAYERS), "vf": hidden(*CRITIC_LAYERS)}}
    layers: dict[str, Any] = {
        "net_arch": {"pi": hidden(*OFF_POLICY_ACTOR_LAYERS), "qf": hidden("critic.qf0.")},
        "n_critics": len({name.split(".")[1] for name in weights if name.startswith("critic.qf")}),
    }
    actors = _named(weights, "actor.features_extractor.")
    critics = _named(weights, "critic.features_extractor.")
    if actors and all(map(torch.equal, actors, critics)):  # the default before SB3 1.6
        layers["share_features_extractor"] = True
    return layers


def _encoder(weights: Weights, seen: spaces.Space) -> dict[str, Any]:
    widths = [len(weight) for name, weight in weights.items() if _DENSE_AFTER_CNN.search(name)]
    if not widths:
        return {}
    if not isinstance(seen, spaces.Dict):
        return {"features_extractor_kwargs": {"features_dim": widths[0]}}
    convolved = [key for key in seen if any(f".extractors.{key}.cnn." in name for name in weights)]
    if all(is_byte_image(seen[key]) for key in convolved):
        return {"features_extractor_kwargs": {"cnn_output_dim": widths[0]}}
    # Our CombinedExtractor takes only bytes for images, and NatureCNN takes every grid.
    return {
        "features_extractor_class": "NatureCNN",
        "features_extractor_kwargs": {"features_dim": widths[0]},
    }
