"""Weighs a policy by building its network on torch's meta device, where tensors have shapes and no memory."""

import logging
import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import Any

import torch
from gymnasium import spaces
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from touchline.base.global_generators import global_state, load_global_state
from touchline.envs.format.spaces import Leaves, choice_counts, is_bytes
from touchline.envs.format.step_format import Group
from touchline.parts.experience.pipeline import Pipeline
from touchline.parts.experience.policy import Policy
from touchline.parts.networks.actor_critic import ActorCritic
from touchline.parts.networks.network import Network, NetworkSpec
from touchline.parts.networks.view import Tensors, View
from touchline.parts.optimise.optimisers import WeightGroup, make_optimiser
from touchline.parts.settings.network import NetworkKwargs
from touchline.parts.settings.policy import PolicySettings

FLOAT = 4  # bytes
_META = torch.device("meta")
_MOST_NUMBERS = 2**50  # in one tensor. Not far above this, torch cannot count its bytes.
_DEEPEST = 16  # layers. Any beyond these are counted and not built, as building takes time.
_STEPS = 3
_FILLS = ("uniform_", "normal_", "kaiming_uniform_", "div_")  # in place, so they set no shape

logger = logging.getLogger("touchline")


@dataclass(frozen=True)
class Footprint:
    """Lower bounds in bytes, or 0 where unknown. A step is that of one env, with all of a group's agents."""

    view: int  # a step's observations and global state, as the network reads them
    weights: int = 0
    followed: int = 0  # the weights that a target network would copy
    memory: int = 0  # what a recurrent network carries from one step
    outputs: int = 0  # a step's
    activations: int = 0  # what a step's forward pass keeps for the backward pass
    widest: int = 0  # the largest of those
    widest_in_critic: int = 0  # if the critic is run on a whole rollout at once
    quantile_pairs: int = 0  # a step's quantiles, each against each


def unbuilt(group: Group, settings: PolicySettings, state_space: spaces.Space | None) -> Footprint:
    """What follows from the spaces alone. Check this first, since `weigh` encodes one real observation."""
    view = len(group.agents) * _encoded_bytes(group.observation_space)
    view += 0 if state_space is None else _encoded_bytes(state_space)
    return Footprint(view * settings.frame_stack)


def weigh(
    group: Group,
    settings: PolicySettings,
    state_space: spaces.Space | None,
    make_network: Callable[[NetworkSpec], Network],
    *,
    learning: bool = True,
) -> Footprint:
    """Without `learning` it makes no forward pass, and so finds only the weights."""
    footprint = unbuilt(group, settings, state_space)
    network, beyond = _shallow(_without_own_encoder(settings.policy_kwargs))
    twin = settings.model_copy(update={"policy_kwargs": network})
    try:
        with torch.random.fork_rng(devices=[]), _keeping_globals():
            policy = Policy(group, twin, partial(_on_meta, make_network), _META, state_space)
            weights = _bytes_of(policy.network) + beyond
            followed = _bytes_of(getattr(policy.network, "critics", policy.network))
            footprint = replace(footprint, weights=weights, followed=followed)
            return _with_a_pass(footprint, policy) if learning else footprint
    except _Uncountable as error:
        return replace(footprint, weights=error.numbers * FLOAT)
    except Exception:
        # A fault in the settings is reported when the real network is built. One that only needs real numbers is none.
        logger.debug("The network could not be weighed.", exc_info=True)
        return footprint


def optimiser_copies(settings: NetworkKwargs) -> int:
    """How many numbers the optimiser keeps for each weight, as one step on a tiny one shows."""
    weight = nn.Parameter(torch.zeros(3))
    weight.grad = torch.ones(3)
    try:
        optimiser = make_optimiser(
            settings, [WeightGroup([weight], "learning_rate", None)], adam_eps=1e-8
        )
        optimiser.step()
    except Exception:  # the real optimiser reports it
        return 0
    return sum(
        getattr(kept, "shape", None) == weight.shape for kept in optimiser.state[weight].values()
    )


def numbers_in(space: spaces.Space) -> int:
    """With each discrete choice spelt out one-hot."""
    return sum(
        sum(choice_counts(leaf)) or math.prod(leaf.shape) for leaf in Leaves(space).spaces.values()
    )


def _encoded_bytes(space: spaces.Space) -> int:
    return sum(
        numbers_in(leaf) * (1 if is_bytes(leaf) else FLOAT)
        for leaf in Leaves(space).spaces.values()
    )


def _bytes_of(network: nn.Module) -> int:
    return sum(weight.nbytes for weight in network.parameters())


class _Uncountable(Exception):
    def __init__(self, numbers: int) -> None:
        self.numbers = numbers


class _ShapesOnly(TorchFunctionMode):
    """Leaves out the filling of tensors, for which the meta device would import torch's compiler."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if getattr(func, "__name__", "") in _FILLS:
            return args[0] if args else kwargs["tensor"]
        if func in (torch.empty, torch.zeros, torch.full) and args:
            numbers = math.prod(args[0] if isinstance(args[0], tuple | list) else args)
            if numbers > _MOST_NUMBERS:
                raise _Uncountable(numbers)
        return func(*args, **kwargs)


def _on_meta(make_network: Callable[[NetworkSpec], Network], spec: NetworkSpec) -> Network:
    """Build only the network there, as a policy's pipeline needs real numbers."""
    with _META, _ShapesOnly():
        return make_network(spec)


class StandIn(nn.Module):
    """The smallest that a user's encoder could be. Theirs is built only once, as it may load or cache weights."""

    def __init__(self, space: spaces.Space) -> None:
        super().__init__()

    def forward(self, observations: Any) -> Tensor:
        first = (
            observations if isinstance(observations, Tensor) else next(iter(observations.values()))
        )
        return first.new_empty(len(first), 1)


def _without_own_encoder(settings: NetworkKwargs) -> NetworkKwargs:
    stand_in = {
        "features_extractor_class": f"{__name__}.{StandIn.__name__}",
        "features_extractor_kwargs": {},
    }
    return settings.model_copy(update=stand_in) if settings.own_encoder else settings


def _shallow(settings: Any) -> tuple[Any, int]:
    """The settings cut to `_DEEPEST` layers, and the least bytes that the weights of the other layers take."""
    changes: dict[str, Any] = (
        {"ortho_init": False} if hasattr(settings, "ortho_init") else {}
    )  # it sets no shape
    numbers = 0

    def cut(widths: list[int]) -> list[int]:
        nonlocal numbers
        if len(widths) <= _DEEPEST:
            return widths
        numbers += sum(inputs * outputs for inputs, outputs in pairwise(widths[_DEEPEST - 1 :]))
        return [*widths[:_DEEPEST], 1]

    widths = getattr(settings, "net_arch", None)
    if isinstance(widths, list):
        changes["net_arch"] = cut(widths)
    elif widths is not None:
        changes["net_arch"] = widths.model_copy(update={part: cut(own) for part, own in widths})
    if (layers := getattr(settings, "n_lstm_layers", 1)) > _DEEPEST:
        changes["n_lstm_layers"] = _DEEPEST
        numbers += (
            (layers - _DEEPEST) * 8 * settings.lstm_hidden_size**2
        )  # four gates, on the input and the memory
    return settings.model_copy(update=changes), numbers * FLOAT


def _with_a_pass(footprint: Footprint, policy: Policy) -> Footprint:
    network = policy.network
    view, result, growth = _kept_for_a_step(policy, network.forward)
    outputs = result if isinstance(result, Tensor) else result[0]
    in_critic = []
    if isinstance(network, ActorCritic) and not (
        network.is_recurrent or policy.settings.policy_kwargs.own_encoder
    ):
        in_critic = [] if _bytes_of(network.encoder) else _kept_for_a_step(policy, network.value)[2]
    seen = (_total(view.observations) + _total(view.state)) // _STEPS
    pairs = 0
    if quantiles := getattr(policy.network, "n_quantiles", None):
        pairs = FLOAT * quantiles**2 * getattr(policy.settings.policy_kwargs, "n_critics", 1)
    return replace(
        footprint,
        view=seen,
        memory=_total(view.memory) // _STEPS,
        outputs=outputs.nbytes // _STEPS,
        activations=sum(growth),
        widest=max(growth, default=0),
        widest_in_critic=max(max(in_critic, default=0) - seen, 0),  # which may be the view itself
        quantile_pairs=pairs,
    )


def _kept_for_a_step(policy: Policy, forward: Callable[[View], Any]) -> tuple[View, Any, list[int]]:
    """A view of `_STEPS` steps, the result for it, and by how many bytes each kept tensor grows with one step.

    What is kept once however large the batch, such as the weights, does not grow.
    """
    kept = []
    for steps in (_STEPS - 1, _STEPS):
        view = _blank_view(policy, steps)
        with _noting_what_is_kept() as sizes:
            result = forward(view)
        kept.append(sizes.values())
    return view, result, [larger - smaller for smaller, larger in zip(*kept, strict=True)]


def _total(tensors: Mapping[str, Tensor]) -> int:
    return sum(tensor.nbytes for tensor in tensors.values())


def _blank_view(policy: Policy, steps: int) -> View:
    def blank(pipeline: Pipeline | None, rows: int) -> Tensors:
        return {
            key: torch.empty(
                rows, *entry.shape, dtype=torch.uint8 if entry.is_bytes else torch.float32
            )
            for key, entry in (pipeline.inputs if pipeline else {}).items()
        }

    with _META:
        observations = blank(policy.pipeline, steps * len(policy.group.agents))
        return View(
            observations,
            state=blank(policy.state_pipeline, steps),
            memory=policy.network.blank_memory(steps),
        )


@contextmanager
def _noting_what_is_kept() -> Iterator[dict[Any, int]]:
    """The bytes of each block of memory that autograd keeps, in the order of the pass."""
    sizes: dict[Any, int] = {}

    def note(tensor: Tensor) -> Tensor:
        storage = tensor.untyped_storage()
        sizes[storage] = storage.nbytes()
        return tensor.detach()

    with torch.enable_grad(), torch.autograd.graph.saved_tensors_hooks(note, lambda tensor: tensor):
        yield sizes


@contextmanager
def _keeping_globals() -> Iterator[None]:
    before = global_state()
    try:
        yield
    finally:
        load_global_state(before)
