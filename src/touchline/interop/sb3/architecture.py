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
from touchline.interop.sb3.weights import (
    ACTOR_LAYERS,
    ARS_LAYERS,
    CRITIC_LAYERS,
    OFF_POLICY_ACTOR_LAYERS,
)

Weights = dict[str, Tensor]
"""A policy's tensors, under SB3's names."""

_SB3_ENCODERS = "stable_baselines3.common.torch_layers."
_Q_LAYERS = ("q_net.q_net.", "quantile_net.quantile_net.")
_DENSE_AFTER_CNN = re.compile(r"features_extractor\..*linear\.0\.weight$")
# These belong to training, or are found elsewhere.
_KWARGS_NOT_TAKEN = (
    "device",
    "features_extractor_kwargs",
    "lstm_kwargs",
    "optimizer_class",
    "optimizer_kwargs",
    "sde_net_arch",
    "use_sde",
)


def network_settings(model: Sb3Zip, weights: Weights, seen: spaces.Space) -> dict[str, Any]:
    """Return the top-level settings of a network that reads observations in the space `seen`."""
    given = model.policy_kwargs
    _require_importable(model, given)
    kwargs = {key: value for key, value in given.items() if key not in _KWARGS_NOT_TAKEN}
    if model.algo == "ars":
        return _ars_settings(model, weights, kwargs)
    kwargs |= _layer_kwargs(weights)
    kwargs |= _encoder_kwargs(weights, seen)

    if isinstance(seen, spaces.Dict):
        policy = "MultiInputPolicy"
    elif "features_extractor_kwargs" in kwargs:
        policy = "CnnPolicy"
    else:
        policy = "MlpPolicy"
    settings = {"policy": policy, "policy_kwargs": kwargs, "use_sde": bool(model.number("use_sde"))}
    if model.algo == "tqc":
        # This is no part of the network, but its default may not suit n_quantiles.
        settings["top_quantiles_to_drop_per_net"] = 0
    return settings


def has_a_noise_network(model: Sb3Zip, weights: Weights) -> bool:
    """Tell whether gSDE's noise came from layers of its own, or from the raw features."""
    has_layers = any("sde_features_extractor." in name for name in weights)
    reads_the_features = model.policy_kwargs.get("sde_net_arch") == []
    return bool(model.number("use_sde")) and (has_layers or reads_the_features)


def _require_importable(model: Sb3Zip, policy_kwargs: dict[str, Any]) -> None:
    encoder = str(policy_kwargs.get("features_extractor_class", _SB3_ENCODERS))
    if not encoder.startswith(_SB3_ENCODERS):
        raise InputError(
            f"{model.path} has its own encoder, {encoder}. "
            "Only SB3's MLPs and CNNs can be imported."
        )
    lstm = policy_kwargs.get("lstm_kwargs", {})
    if not isinstance(lstm, dict) or lstm.keys() - {"dropout"}:  # dropout changes no prediction
        raise InputError(f"{model.path} has lstm_kwargs={lstm}, which cannot be imported.")


def _ars_settings(model: Sb3Zip, weights: Weights, kwargs: dict[str, Any]) -> dict[str, Any]:
    """Return the settings of an ARS policy, whose class decides whether it squashes by default."""
    hidden = _hidden_widths(weights, ARS_LAYERS)
    is_linear = model.policy_class == "ARSLinearPolicy"
    has_bias = any(name.endswith(".bias") for name in weights)
    return {
        "policy": "LinearPolicy" if is_linear else "MlpPolicy",
        "policy_kwargs": kwargs | {"net_arch": hidden, "with_bias": has_bias},
    }


def _layer_kwargs(weights: Weights) -> dict[str, Any]:
    """Return the widths of the layers. The names of the weights tell the kind of network."""
    if _named(weights, *_Q_LAYERS):
        return {"net_arch": _hidden_widths(weights, *_Q_LAYERS)}
    if _named(weights, *ACTOR_LAYERS):
        actor = _hidden_widths(weights, *ACTOR_LAYERS)
        critic = _hidden_widths(weights, *CRITIC_LAYERS)
        return {"net_arch": {"pi": actor, "vf": critic}}

    actor = _hidden_widths(weights, *OFF_POLICY_ACTOR_LAYERS)
    critic = _hidden_widths(weights, "critic.qf0.")
    critics = {name.split(".")[1] for name in weights if name.startswith("critic.qf")}
    kwargs: dict[str, Any] = {"net_arch": {"pi": actor, "qf": critic}, "n_critics": len(critics)}
    actor_encoder = _named(weights, "actor.features_extractor.")
    critic_encoder = _named(weights, "critic.features_extractor.")
    if actor_encoder and all(map(torch.equal, actor_encoder, critic_encoder)):
        kwargs["share_features_extractor"] = True  # the default before SB3 1.6
    return kwargs


def _encoder_kwargs(weights: Weights, seen: spaces.Space) -> dict[str, Any]:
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


def _hidden_widths(weights: Weights, *prefixes: str) -> list[int]:
    widths = [len(weight) for weight in _named(weights, *prefixes) if weight.ndim == 2]
    return widths[:-1]


def _named(weights: Weights, *prefixes: str) -> list[Tensor]:
    """Return the weights whose names begin with the prefixes, in the order of those."""
    return [weights[name] for prefix in prefixes for name in weights if name.startswith(prefix)]
