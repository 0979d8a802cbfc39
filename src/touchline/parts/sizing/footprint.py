"""The memory that a policy needs, found from a twin whose tensors have only shapes."""

import logging
import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import torch
from gymnasium import spaces
from torch import Tensor, nn

from touchline.base.global_generators import global_state, load_global_state
from touchline.envs.format.spaces import Leaves, choice_counts, is_bytes
from touchline.envs.format.step_format import Group
from touchline.parts.experience.pipeline import Pipeline
from touchline.parts.experience.policy import Policy
from touchline.parts.networks.network import Network, NetworkSpec
from touchline.parts.networks.view import Tensors, View
from touchline.parts.optimise.drivers.compiled import plain_moments
from touchline.parts.optimise.optimisers import WeightGroup, make_optimiser
from touchline.parts.settings.network import NetworkKwargs
from touchline.parts.settings.policy import PolicySettings
from touchline.parts.sizing.shapes_only import (
    META,
    Uncountable,
    build_of_zeros,
    build_on_meta,
    quick_to_build,
)

FLOAT = 4
"""The bytes of a float32."""

_STEPS = 3  # in the pass that is measured
_SMALL_BYTES = 2**22  # of weights, or of a hundred views
_CPU = torch.device("cpu")

logger = logging.getLogger("touchline")


@dataclass(frozen=True)
class Footprint:
    """Lower bounds in bytes, or 0 where unknown. A step is one env's, with all of a group's agents.

    Attributes:
        view: a step's observations and global state, as the network reads them.
        weights: the whole network's.
        followed: the weights that a target network would copy.
        memory: what a recurrent network carries on from one step.
        outputs: the network's, for a step.
        activations: what a step's forward pass keeps for the backward pass.
        widest: the largest of those.
        widest_in_critic: the same for a critic that runs on a whole rollout at once.
        quantile_pairs: a step's quantiles, each against each.
    """

    view: int
    weights: int = 0
    followed: int = 0
    memory: int = 0
    outputs: int = 0
    activations: int = 0
    widest: int = 0
    widest_in_critic: int = 0
    quantile_pairs: int = 0


def unbuilt(group: Group, settings: PolicySettings, state_space: spaces.Space | None) -> Footprint:
    """Return what follows from the spaces alone.

    Check that it fits before calling `weigh`, which encodes one real observation.
    """
    frame = len(group.agents) * _encoded_bytes(group.observation_space)
    if state_space is not None:
        frame += _encoded_bytes(state_space)
    return Footprint(view=frame * settings.frame_stack)


def weigh(
    group: Group,
    settings: PolicySettings,
    state_space: spaces.Space | None,
    make_network: Callable[[NetworkSpec], Network],
    *,
    learning: bool = True,
) -> Footprint:
    """Return a policy's footprint. Without `learning` it finds the weights, and makes no pass."""
    footprint = unbuilt(group, settings, state_space)
    twin_kwargs, weights_cut = quick_to_build(settings.policy_kwargs)
    twin_settings = settings.model_copy(update={"policy_kwargs": twin_kwargs})
    # Only the network is on the meta device, as a policy's pipeline needs real numbers.
    make_twin = partial(build_on_meta, make_network)
    try:
        with _keeping_generators():
            twin = Policy(group, twin_settings, make_twin, META, state_space)
            footprint = replace(
                footprint,
                weights=_bytes_of(twin.network.parameters()) + FLOAT * weights_cut,
                followed=_bytes_of(twin.network.followed_part.parameters()),
            )
            if learning and _is_small(footprint, twin.network):
                # A pass on the meta device imports torch's compiler, at a second and 70 MB.
                with suppress(Exception):  # a network may need other numbers than zeros
                    make_zeros = partial(build_of_zeros, make_network)
                    of_zeros = Policy(group, twin_settings, make_zeros, _CPU, state_space)
                    return _with_a_pass(footprint, of_zeros)
            return _with_a_pass(footprint, twin) if learning else footprint
    except Uncountable as error:
        return replace(footprint, weights=FLOAT * error.numbers)
    except Exception:
        # A fault in the settings is reported when the real network is built. A network that merely
        # needs real numbers has no fault.
        logger.debug("The network could not be weighed.", exc_info=True)
        return footprint


def optimiser_copies(settings: NetworkKwargs) -> int:
    """Count the numbers that the optimiser keeps for each weight, by one step on a tiny tensor."""
    weight = nn.Parameter(torch.zeros(3))
    weight.grad = torch.ones(3)
    try:
        optimiser = make_optimiser(settings, [WeightGroup([weight])])
        if moments := plain_moments(optimiser):  # a step would import torch's compiler
            return len(moments)
        optimiser.step()
    except Exception:  # the real optimiser reports it
        return 0
    tensors = [kept for kept in optimiser.state[weight].values() if isinstance(kept, Tensor)]
    return sum(tensor.shape == weight.shape for tensor in tensors)


def numbers_in(space: spaces.Space) -> int:
    """Count the numbers in a member of the space, with each discrete choice one-hot."""
    leaves = Leaves(space).spaces.values()
    return sum(sum(choice_counts(leaf)) or math.prod(leaf.shape) for leaf in leaves)


def _encoded_bytes(space: spaces.Space) -> int:
    leaves = Leaves(space).spaces.values()
    return sum(numbers_in(leaf) * (1 if is_bytes(leaf) else FLOAT) for leaf in leaves)


def _bytes_of(tensors: Iterable[Tensor]) -> int:
    return sum(tensor.nbytes for tensor in tensors)


def _is_small(footprint: Footprint, network: Network) -> bool:
    """On a CPU, convolutions and LSTMs keep other tensors than their shapes would suggest."""
    has_own_kernels = any(isinstance(each, nn.Conv2d | nn.LSTM) for each in network.modules())
    return max(footprint.weights, 100 * footprint.view) <= _SMALL_BYTES and not has_own_kernels


def _with_a_pass(footprint: Footprint, twin: Policy) -> Footprint:
    """Return the footprint with what a forward pass shows."""
    network = twin.network
    view = _blank_view(twin, _STEPS)
    view_bytes = _bytes_of([*view.observations.values(), *view.state.values()]) // _STEPS
    result, activations = _activations_of_a_step(twin, network.forward)
    outputs = result if isinstance(result, Tensor) else result[0]

    widest_in_critic = 0
    # A user's encoder probably has weights, which its stand-in lacks, and so values while acting.
    if network.deferred_critic is not None and not twin.settings.policy_kwargs.own_encoder:
        _, in_critic = _activations_of_a_step(twin, network.deferred_critic)
        widest_in_critic = max(in_critic, default=0) - view_bytes  # the widest may be the view
    return replace(
        footprint,
        view=view_bytes,
        memory=_bytes_of(view.memory.values()) // _STEPS,
        outputs=outputs.nbytes // _STEPS,
        activations=sum(activations),
        widest=max(activations, default=0),
        widest_in_critic=max(widest_in_critic, 0),
        quantile_pairs=FLOAT * network.quantile_pairs,
    )


def _activations_of_a_step(twin: Policy, forward: Callable[[View], Any]) -> tuple[Any, list[int]]:
    """Return the result for `_STEPS` steps, and the bytes that one step adds to each kept tensor.

    What is kept once however large the batch, such as the weights, does not grow.
    """
    _, smaller = _kept_by_autograd(forward, _blank_view(twin, _STEPS - 1))
    result, larger = _kept_by_autograd(forward, _blank_view(twin, _STEPS))
    return result, [after - before for before, after in zip(smaller, larger, strict=True)]


def _kept_by_autograd(forward: Callable[[View], Any], view: View) -> tuple[Any, list[int]]:
    """Return a pass's result, and the bytes of each block of memory that it keeps, in order."""
    sizes: dict[Any, int] = {}

    def note(tensor: Tensor) -> Tensor:
        storage = tensor.untyped_storage()
        sizes[storage] = storage.nbytes()
        return tensor.detach()

    with torch.enable_grad(), torch.autograd.graph.saved_tensors_hooks(note, lambda tensor: tensor):
        result = forward(view)
    return result, list(sizes.values())


def _blank_view(twin: Policy, steps: int) -> View:
    with twin.device:
        observations = _blank_inputs(twin.pipeline, steps * len(twin.group.agents))
        state = {} if twin.state_pipeline is None else _blank_inputs(twin.state_pipeline, steps)
        return View(observations, state=state, memory=twin.network.blank_memory(steps))


def _blank_inputs(pipeline: Pipeline, rows: int) -> Tensors:
    return {
        key: torch.zeros(rows, *entry.shape, dtype=torch.uint8 if entry.is_bytes else torch.float32)
        for key, entry in pipeline.inputs.items()
    }


@contextmanager
def _keeping_generators() -> Iterator[None]:
    """Leave the global generators as they were, so that weighing changes no run."""
    before = global_state()
    try:
        with torch.random.fork_rng(devices=[]):
            yield
    finally:
        load_global_state(before)
