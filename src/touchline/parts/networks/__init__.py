"""Networks, and what they are made of: encoders, layers, memory, heads and distributions."""

from touchline.parts.networks.actor_critic import ActorCritic, Prediction
from touchline.parts.networks.control.actors import Actor, GaussianActor, SdeActor
from touchline.parts.networks.control.continuous_control import (
    ContinuousControl,
    Critics,
    SoftControl,
)
from touchline.parts.networks.control.team_control import JointCritic, TeamActor
from touchline.parts.networks.distributions import (
    ILLEGAL_LOGIT,
    Bernoulli,
    Categorical,
    Distribution,
    Gaussian,
    Joint,
    StateDependent,
    distribution_for,
)
from touchline.parts.networks.encoders import ConvNet, Encoder, make_encoder, make_state_encoder
from touchline.parts.networks.impala import ResidualBlocks, spectral_norms
from touchline.parts.networks.layers import Mlp, StateNoise
from touchline.parts.networks.memory import Gru, GruMlp, Lstm
from touchline.parts.networks.network import (
    Input,
    Network,
    NetworkSpec,
    Team,
    from_space,
    in_space,
    unsquashed,
)
from touchline.parts.networks.noisy import NoisyLinear, NoisyMlp
from touchline.parts.networks.renorm import BatchRenorm, batch_statistics
from touchline.parts.networks.towers import Tower
from touchline.parts.networks.values.greedy import GreedyNetwork
from touchline.parts.networks.values.q_network import (
    QNetwork,
    epsilon_greedy,
    legal_values,
    mean_values,
)
from touchline.parts.networks.values.recurrent_q import RecurrentQNetwork
from touchline.parts.networks.values.returns import Atoms, QuantileEmbedding
from touchline.parts.networks.view import Tensors, View

__all__ = [
    "ILLEGAL_LOGIT",
    "Actor",
    "ActorCritic",
    "Atoms",
    "BatchRenorm",
    "Bernoulli",
    "Categorical",
    "ContinuousControl",
    "ConvNet",
    "Critics",
    "Distribution",
    "Encoder",
    "Gaussian",
    "GaussianActor",
    "GreedyNetwork",
    "Gru",
    "GruMlp",
    "Input",
    "Joint",
    "JointCritic",
    "Lstm",
    "Mlp",
    "Network",
    "NetworkSpec",
    "NoisyLinear",
    "NoisyMlp",
    "Prediction",
    "QNetwork",
    "QuantileEmbedding",
    "RecurrentQNetwork",
    "ResidualBlocks",
    "SdeActor",
    "SoftControl",
    "StateDependent",
    "StateNoise",
    "Team",
    "TeamActor",
    "Tensors",
    "Tower",
    "View",
    "batch_statistics",
    "distribution_for",
    "epsilon_greedy",
    "from_space",
    "in_space",
    "legal_values",
    "make_encoder",
    "make_state_encoder",
    "mean_values",
    "spectral_norms",
    "unsquashed",
]
