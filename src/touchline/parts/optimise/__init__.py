"""From a loss to new weights: the updater, optimisers, target networks and shared losses."""

from touchline.parts.optimise.lag import InTurn, Lagging
from touchline.parts.optimise.losses import (
    categorical_losses,
    munchausen_bonus,
    quantile_losses,
    soft_policy,
)
from touchline.parts.optimise.objective import Loss, Metrics
from touchline.parts.optimise.optimisers import WeightGroup, make_optimiser
from touchline.parts.optimise.targets import Target
from touchline.parts.optimise.updater import Updater

__all__ = [
    "InTurn",
    "Lagging",
    "Loss",
    "Metrics",
    "Target",
    "Updater",
    "WeightGroup",
    "categorical_losses",
    "make_optimiser",
    "munchausen_bonus",
    "quantile_losses",
    "soft_policy",
]
