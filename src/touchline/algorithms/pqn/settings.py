"""PQN's settings. The defaults are the paper's for Atari."""

from pathlib import Path

from touchline.algorithms import Record, Traits
from touchline.parts.settings import (
    Count,
    EpsilonSettings,
    Positive,
    Proportion,
    QPolicySettings,
    Schedule,
    setting,
)


class PQNSettings(EpsilonSettings):
    """The settings of PQN."""

    learning_rate: Schedule = 2.5e-4
    n_steps: Count = setting(32, "steps of each env in a rollout")
    batch_size: Count = setting(128, "steps in a minibatch")
    n_epochs: Count = setting(2, "passes over a rollout")
    q_lambda: Proportion = setting(0.65, "the lambda of the returns")
    max_grad_norm: Positive | None = setting(10.0, "the limit on the gradient's norm")
    exploration_final_eps: Proportion = 0.001


PQN = Record(
    "pqn",
    "touchline.algorithms.pqn.pqn:PQN",
    PQNSettings,
    QPolicySettings,
    Traits(rollouts=True),
    defaults={"policy_kwargs": {"layer_norm": True, "optimizer_class": "RAdam"}},
    presets=Path(__file__).with_name("presets"),
    search_space=Path(__file__).with_name("search.yml"),
    family="Q-learning",
)
RECORDS = [PQN]
