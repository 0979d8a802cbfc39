"""The settings of PPO for teams, with the defaults of Yu et al. (2022)."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from touchline.algorithms import Record
from touchline.algorithms.ppo.settings import PPO, PPOSettings
from touchline.parts.settings import ActorCriticSettings, Fault

_NETWORK = {
    "activation_fn": "ReLU",
    "layer_norm": True,
    "input_layer_norm": True,
    "share_features_extractor": False,
}
_LOCAL = {
    "learning_rate": 5e-4,
    "n_steps": 200,
    "batch_size": None,
    "n_epochs": 15,
    "normalize_advantage": "rollout",
    "ent_coef": 0.01,
    "vf_coef": 1.0,
    "clip_range_vf": 0.2,
    "huber_delta": 10.0,
    "normalize_values": True,
    "max_grad_norm": 10.0,
    "critic_max_grad_norm": 10.0,
    "policy_kwargs": _NETWORK,
}
_CENTRAL = _LOCAL | {"critic_input": "state"}
_RECURRENT = _CENTRAL | {"policy_kwargs": _NETWORK | {"gru_hidden_size": 64}}


def _promise(name: str, policy: ActorCriticSettings, settings: PPOSettings) -> Iterator[Fault]:
    """The name says whether the critic is central and, but for IPPO, whether there is a GRU."""
    is_central = policy.critic_input != "own"
    if is_central != (name != "ippo"):
        other = "mappo" if is_central else "ippo"
        yield ("critic_input",), f"that would not be {name}. Use --algo {other}"
    if name != "ippo" and policy.is_recurrent != (name == "rmappo"):
        other = "rmappo" if policy.is_recurrent else "mappo"
        yield ("policy_kwargs", "gru_hidden_size"), f"that would not be {name}. Use --algo {other}"


def _record(name: str, defaults: dict[str, Any]) -> Record:
    return replace(
        PPO,
        name=name,
        source=f"touchline.algorithms.mappo.mappo:{name.upper()}",
        traits=replace(PPO.traits, for_teams=True),
        defaults=defaults,
        presets=Path(__file__).with_name("presets"),
        search_space=Path(__file__).with_name("search.yml"),
        promise=partial(_promise, name),
    )


MAPPO = _record("mappo", _CENTRAL)
RMAPPO = _record("rmappo", _RECURRENT)
IPPO = _record("ippo", _LOCAL)
RECORDS = [MAPPO, RMAPPO, IPPO]
