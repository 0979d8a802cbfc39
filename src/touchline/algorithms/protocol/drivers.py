"""Chooses which of an algorithm's work runs as native code. No choice depends on timing."""

from collections.abc import Callable, Sequence

import torch
from torch import nn

from touchline.algorithms.protocol.plan import Plan
from touchline.parts.experience import Feed, Replay, ReplayBuffer
from touchline.parts.hardware import repays_compiling, repays_native_acting
from touchline.parts.optimise import Target, Updater
from touchline.parts.optimise.drivers.acting import is_pure_network
from touchline.parts.optimise.drivers.compiled import obstacle_to_compiling
from touchline.parts.optimise.drivers.native import find_compiler
from touchline.parts.optimise.drivers.native_replay import NativeBatches
from touchline.parts.optimise.drivers.no_dynamo import without_dynamo
from touchline.parts.optimise.drivers.on_arrays import ArrayFunction


@without_dynamo()
def should_compile(
    plan: Plan,
    feeds: Sequence[Feed],
    optimiser: torch.optim.Optimizer,
    batch_size: int,
    expected_updates: Callable[[], int],
) -> bool:
    """Tell whether an updater with this optimiser should try a fast driver."""
    if plan.compile != "auto":
        return plan.compile == "on"
    policy = feeds[0].policy
    # A user's encoder, like a CUDA graph, is compiled only on request.
    if policy.device.type != "cpu" or not policy.settings.encoder.is_traceable:
        return False
    networks = nn.ModuleList(feed.policy.network for feed in feeds)
    if _has_cnn(networks) or obstacle_to_compiling(networks, optimiser):
        return False
    operations = sum(feed.policy.operations for feed in feeds)
    return repays_compiling(operations, batch_size, expected_updates())


@without_dynamo()
def choose_acting(plan: Plan, feeds: Sequence[Feed], updaters: Sequence[Updater]) -> None:
    """Let feeds on a CPU act natively where that is safe, and have them do so where it pays."""
    if plan.compile == "off":
        return
    networks = [feed.policy.network for feed in feeds]
    if not all(is_pure_network(each) and not _has_cnn(each) for each in networks):
        return
    operations = sum(feed.policy.operations for feed in feeds)
    compiles = plan.compile == "on" or any(updater.compiled for updater in updaters)
    pays = repays_native_acting(operations, plan.n_envs, plan.n_timesteps, compiles)
    pays = pays and find_compiler() is not None  # NumPy is quicker than torch
    for feed in feeds:
        feed.offer_compiler(ArrayFunction, is_used=pays)


def offer_native_learning(
    updaters: Sequence[Updater], replays: Sequence[Replay], modules: Sequence[nn.Module]
) -> None:
    """Where updates on a CPU are compiled, let replay and targets run as native code too."""
    if not any(updater.compiled for updater in updaters):
        return
    for replay in replays:
        if isinstance(replay, ReplayBuffer):
            replay.offer_native(NativeBatches.if_possible)
    first = updaters[0]
    for module in nn.ModuleList(modules).modules():
        if isinstance(module, Target):
            module.compile_while(lambda: first.compiled and first.count > 0)


def _has_cnn(network: nn.Module) -> bool:
    return any(isinstance(module, nn.Conv2d) for module in network.modules())
