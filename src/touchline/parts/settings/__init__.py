"""The settings of the parts, and the types from which settings are made. None needs torch."""

from touchline.base.errors import InputError
from touchline.base.fields import (
    Count,
    Fault,
    Integer,
    NonNegative,
    Number,
    Positive,
    Proportion,
    Settings,
    one_message,
    setting,
)
from touchline.parts.settings.actor_critic import (
    ActorCriticKwargs,
    ActorCriticSettings,
    LstmKwargs,
    LstmSettings,
)
from touchline.parts.settings.encoders import ENCODERS, ConvSettings, EncoderKind
from touchline.parts.settings.exploration import EpsilonSettings, NoiseSettings
from touchline.parts.settings.learning import (
    AlgorithmSettings,
    CollectorSettings,
    RolloutSettings,
    SdeSettings,
    unused,
)
from touchline.parts.settings.network import Activation, NetworkKwargs
from touchline.parts.settings.off_policy import (
    ContinuousKwargs,
    DeterministicPolicySettings,
    QKwargs,
    QPolicySettings,
    QuantileKwargs,
    QuantilePolicySettings,
    SoftKwargs,
    SoftPolicySettings,
    TruncatedKwargs,
    TruncatedPolicySettings,
)
from touchline.parts.settings.policy import NormalizeSettings, PolicySettings, TeamSettings
from touchline.parts.settings.replay import (
    BufferKwargs,
    ExplorerSettings,
    Frequency,
    HindsightSettings,
    PrioritySettings,
    ReplaySettings,
    SdeExplorerSettings,
)
from touchline.parts.settings.schedules import Schedule, Weight, is_schedule, value_at

__all__ = [
    "ENCODERS",
    "Activation",
    "ActorCriticKwargs",
    "ActorCriticSettings",
    "AlgorithmSettings",
    "BufferKwargs",
    "CollectorSettings",
    "ContinuousKwargs",
    "ConvSettings",
    "Count",
    "DeterministicPolicySettings",
    "EncoderKind",
    "EpsilonSettings",
    "ExplorerSettings",
    "Fault",
    "Frequency",
    "HindsightSettings",
    "InputError",
    "Integer",
    "LstmKwargs",
    "LstmSettings",
    "NetworkKwargs",
    "NoiseSettings",
    "NonNegative",
    "NormalizeSettings",
    "Number",
    "PolicySettings",
    "Positive",
    "PrioritySettings",
    "Proportion",
    "QKwargs",
    "QPolicySettings",
    "QuantileKwargs",
    "QuantilePolicySettings",
    "ReplaySettings",
    "RolloutSettings",
    "Schedule",
    "SdeExplorerSettings",
    "SdeSettings",
    "Settings",
    "SoftKwargs",
    "SoftPolicySettings",
    "TeamSettings",
    "TruncatedKwargs",
    "TruncatedPolicySettings",
    "Weight",
    "is_schedule",
    "one_message",
    "setting",
    "unused",
    "value_at",
]
