"""The algorithms, by the name that `--algo` takes."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from touchline.algorithms.a2c import A2C, A2CSettings, with_rms_prop
from touchline.algorithms.dqn import DQN, DQNSettings, QRDQNSettings
from touchline.algorithms.ppo import (
    IPPO_DEFAULTS,
    LSTM_DEFAULTS,
    MAPPO_DEFAULTS,
    PPO,
    RMAPPO_DEFAULTS,
    PPOSettings,
)
from touchline.algorithms.pqn import PQN, PQN_DEFAULTS, PQNSettings
from touchline.algorithms.protocol import Algorithm
from touchline.algorithms.sac import SAC, SACSettings, TQCSettings
from touchline.algorithms.td3 import DDPG_DEFAULTS, TD3, TD3Settings
from touchline.base.errors import InputError, did_you_mean
from touchline.base.fields import Settings
from touchline.learning.actor_and_critics import (
    DeterministicPolicySettings,
    SoftPolicySettings,
    TruncatedPolicySettings,
)
from touchline.learning.actor_critic import ActorCriticSettings, LstmSettings
from touchline.learning.policy import PolicySettings
from touchline.learning.q_network import QPolicySettings, QuantilePolicySettings


@dataclass(frozen=True)
class Variant:
    """An algorithm with its settings, and those in which this name departs from their defaults."""

    build: Callable[..., Algorithm]
    settings: type[Settings]
    policy: type[PolicySettings]
    presets: str  # their folder
    defaults: dict[str, Any] = field(default_factory=dict)
    # What the name promises, and so no setting may undo. None leaves it open.
    central: bool | None = None
    recurrent: bool | None = None
    # Gives the policy's settings whatever follows for them from the algorithm's.
    complete: Callable[[PolicySettings, Any], PolicySettings] = lambda policy, _: policy


_PPO = PPO, PPOSettings, ActorCriticSettings
ALGORITHMS = {
    "ppo": Variant(*_PPO, "ppo"),
    "ppo_lstm": Variant(PPO, PPOSettings, LstmSettings, "ppo_lstm", LSTM_DEFAULTS),
    "a2c": Variant(A2C, A2CSettings, ActorCriticSettings, "a2c", complete=with_rms_prop),
    "mappo": Variant(*_PPO, "mappo", MAPPO_DEFAULTS, central=True, recurrent=False),
    "rmappo": Variant(*_PPO, "mappo", RMAPPO_DEFAULTS, central=True, recurrent=True),
    "ippo": Variant(*_PPO, "mappo", IPPO_DEFAULTS, central=False),
    "dqn": Variant(DQN, DQNSettings, QPolicySettings, "dqn"),
    "qrdqn": Variant(DQN, QRDQNSettings, QuantilePolicySettings, "qrdqn"),
    "pqn": Variant(PQN, PQNSettings, QPolicySettings, "pqn", PQN_DEFAULTS),
    "sac": Variant(SAC, SACSettings, SoftPolicySettings, "sac"),
    "tqc": Variant(SAC, TQCSettings, TruncatedPolicySettings, "tqc"),
    "td3": Variant(TD3, TD3Settings, DeterministicPolicySettings, "td3"),
    "ddpg": Variant(TD3, TD3Settings, DeterministicPolicySettings, "td3", DDPG_DEFAULTS),
}
# The Zoo's other algorithms, each with its nearest equivalent.
_NEAREST = {
    "trpo": "ppo, with target_kl",
    "ars": "ppo, with an empty net_arch for a linear policy",
    "crossq": "sac or tqc",
    "her": "sac, tqc, td3 or dqn, with replay_buffer_class: HerReplayBuffer",
}


def find_algorithm(name: str) -> Variant:
    if name in _NEAREST:
        raise InputError(
            f"The algorithm '{name}' is not supported. The nearest is {_NEAREST[name]}."
        )
    if name not in ALGORITHMS:
        known = f"Touchline has: {', '.join(ALGORITHMS)}.{did_you_mean(name, ALGORITHMS)}"
        raise InputError(f"The algorithm '{name}' is not supported. {known}")
    return ALGORITHMS[name]
