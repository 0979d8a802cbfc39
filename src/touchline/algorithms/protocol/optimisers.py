"""Checks of what an algorithm's optimisers train.

`originals` are all the objects that its constructor has made, by their paths.
"""

import logging
from collections.abc import Mapping, Sequence
from typing import Any

from torch import nn
from torch.optim import Optimizer

from touchline.base.errors import InputError
from touchline.parts.experience import current_ranks
from touchline.parts.optimise import Updater

logger = logging.getLogger("touchline")


def require_averaged_gradients(
    name: str, updaters: Sequence[Updater], originals: Mapping[str, Any]
) -> None:
    """On several ranks, refuse an algorithm that learns in any other way than by updaters."""
    if current_ranks().count == 1:
        return
    if _other_optimisers(updaters, originals) or not updaters:
        raise InputError(
            f"{name} cannot train on several ranks, as only the gradients of an updater are "
            "averaged. Have all of its learning go through make_updater."
        )


def warn_of_untrained_weights(
    name: str, updaters: Sequence[Updater], originals: Mapping[str, Any]
) -> None:
    """Warn of weights that are not frozen, and that no optimiser has."""
    optimisers = [updater.optimiser for updater in updaters]
    optimisers += _other_optimisers(updaters, originals)
    groups = [group for optimiser in optimisers for group in optimiser.param_groups]
    trained = {id(weight) for group in groups for weight in group["params"]}
    untrained = [
        path.rpartition(".")[0] or path
        for path, weight in originals.items()
        if isinstance(weight, nn.Parameter) and weight.requires_grad
        # A policy that lags gets its weights from the network that learns.
        if id(weight) not in trained and not path.startswith("the policy")
    ]
    if optimisers and untrained:
        logger.warning(
            "No optimiser of %s trains %s. Make it part of what a loss trains, or freeze it "
            "with requires_grad_(False).",
            name,
            ", ".join(dict.fromkeys(untrained)),
        )


def _other_optimisers(updaters: Sequence[Updater], originals: Mapping[str, Any]) -> list[Optimizer]:
    known = {id(updater.optimiser) for updater in updaters}
    optimisers = [each for each in originals.values() if isinstance(each, Optimizer)]
    return [each for each in optimisers if id(each) not in known]
