"""What learning holds. The parts follow from an algorithm's traits, and never from its name."""

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

from gymnasium import spaces

from touchline.algorithms import find_algorithm
from touchline.envs.format.actions import ActionFormat
from touchline.envs.format.spaces import Leaves, choice_counts, is_byte_image
from touchline.envs.format.step_format import Group, Layout
from touchline.interop.minari.header import header_if_whole
from touchline.parts.settings.learning import CollectorSettings
from touchline.parts.settings.replay import SMALLEST_COMPRESSED, BufferSettings, ReplaySettings
from touchline.parts.sizing.footprint import FLOAT, Footprint, numbers_in, optimiser_copies
from touchline.runs.memory.estimate import Place, Share
from touchline.runs.spec import RunSpec

NETWORKS = "the networks"

# In bytes.
_A_TENSOR = 200  # the Python object, without its numbers. This is below what was measured
_OBJECTS_OF_A_ROLLOUT_STEP = 3_000  # as is usual
_ROLLOUT_NUMBERS = 10  # of an agent's step: its action, reward and flags
_REPLAY_NUMBERS = 17  # of a step: its reward, flag and three counters
_DEMONSTRATED_NUMBERS = 40  # of a step: its reward, return, discount and three counters
_SEQUENCE_NUMBERS = 23  # of a step: as in any replay, a blank action, and one reward with its flag
_FLAGS_OF_AN_AGENT = 2
_A_PRIORITY = 8
_A_STEP_OF_A_RETURN = 20  # its time, reward and discount
_AN_INDEX = 8

_LIKELY_COMPRESSION = 5  # that of the busiest Atari games
_SMALL_SPACE = 100_000  # numbers. A space is named as a cause only if it has more


class GroupShares:
    """The shares of one group. Without a `group`, they are those that the settings alone show."""

    def __init__(
        self, spec: RunSpec, group: Group | None, footprint: Footprint, place: Place
    ) -> None:
        self._settings = spec.settings
        self._run = spec.settings.run
        self._algorithm: Any = spec.settings.algorithm
        self._group = group
        self._footprint = footprint
        self._place = place
        self._agents = len(group.agents) if group else 1

        # A user's algorithm may size its experience by settings of its own, which tell us nothing.
        traits = find_algorithm(spec.algo).traits
        self._has_replay = traits.replay and isinstance(self._algorithm, BufferSettings)
        has_length = isinstance(getattr(self._algorithm, "n_steps", None), int)
        self._has_rollouts = traits.rollouts and has_length
        self._is_offline = traits.offline
        header = header_if_whole(self._run.demonstrations)
        self._demonstrated_steps = header.total_steps if header else 0

        self._view_causes = {"frame_stack": spec.settings.policy.frame_stack}
        self._output_causes = {}
        if group is not None:
            observations = group.observation_space
            self._view_causes |= _if_large("the size of the env's observations", observations)
            self._view_causes["the number of agents"] = self._agents
            self._output_causes = _if_large("the size of the env's actions", group.action_space)
        kwargs = spec.settings.policy.policy_kwargs
        size_nothing = {"optimizer_kwargs", *getattr(kwargs, "keys_of_other_heads", ())}
        network = kwargs.model_dump(exclude=size_nothing)
        self._network_causes = _counts_in(network) | self._view_causes | self._output_causes

    def __iter__(self) -> Iterator[Share]:
        n_envs = self._run.n_envs
        views = n_envs * (self._footprint.view + self._footprint.memory)
        causes = {"n_envs": n_envs} | self._view_causes
        yield Share("the current observations", views, 2 * views, causes)
        yield from self._networks()
        if self._demonstrated_steps:
            yield from self._demonstrations()
        if self._has_replay and not isinstance(self._algorithm, ReplaySettings):
            yield from self._sequences(self._algorithm)
        elif self._has_replay:
            yield self._replay(self._algorithm)
            if self._learns:
                yield from self._replay_updates(self._algorithm)
        elif self._has_rollouts:
            yield from self._rollout(self._algorithm.n_steps)
            yield from self._rollout_updates(self._algorithm.n_steps)
        if self._learns and (steps := self._algorithm.largest_batch(n_envs)):
            yield self._beyond_a_minibatch(steps)

    @property
    def _learns(self) -> bool:
        """Whether the run is sure to make an update."""
        if not self._has_replay:
            return True
        gets_past_warm_up = self._run.n_timesteps > self._algorithm.learning_starts
        return gets_past_warm_up and self._algorithm.gradient_steps != 0

    def _networks(self) -> Iterator[Share]:
        weights = self._footprint.weights
        causes = self._network_causes
        if not weights:
            return
        held = 2 * weights if self._settings.learns_while_collecting else weights
        # An algorithm with replay need not have a target network, so that is only likely.
        target = self._footprint.followed if self._has_replay else 0
        yield Share(NETWORKS, held, held + target, causes, place=self._place)
        if self_play := self._run.self_play:
            size = weights * (self_play.pool_size + self_play.rivals)
            more = {"self_play.pool_size": self_play.pool_size}
            yield Share("the past versions", weights, size, causes | more, place=self._place)
        if self._place == "gpu":
            name = "the networks, on their way to the GPU"
            yield Share(name, weights, weights, causes, "building")
        if copies := self._algorithm.weight_copies(self._run.n_envs):
            size = weights * sum(copies.values())
            name = "the candidates' weights"
            yield Share(name, size, 3 * size, causes | copies, "learning", self._place, stays=True)
        elif self._learns:
            state = weights * (1 + optimiser_copies(self._settings.policy.policy_kwargs))
            name = "the gradients and the optimiser"
            yield Share(name, state, state, causes, "learning", self._place, stays=True)
            yield Share("a checkpoint, while it is written", 0, state, causes, "learning")

    def _demonstrations(self) -> Iterator[Share]:
        steps = self._demonstrated_steps
        size = steps * _stored_bytes(self._group) if self._group else 0
        # While they are read, their episodes are held both apart and joined.
        name = f"the demonstrations, of {steps:,} steps"
        if not self._is_offline:
            yield Share(name, size, 2 * size, phase="building")
            return
        yield Share(name, size, size + steps * _DEMONSTRATED_NUMBERS)
        yield Share("the demonstrations, while they are read", size, size, phase="building")
        batch_size = getattr(self._algorithm, "batch_size", None) or 1
        yield self._batch(batch_size, 1, {"batch_size": batch_size})

    def _rollout(self, n_steps: int) -> Iterator[Share]:
        footprint = self._footprint
        steps = n_steps * self._run.n_envs
        length = {"n_steps": n_steps, "n_envs": self._run.n_envs}
        causes = length | self._view_causes
        from_the_env = footprint.view + self._agents * _ROLLOUT_NUMBERS
        from_the_network = footprint.memory
        if isinstance(self._algorithm, CollectorSettings):  # an actor-critic keeps its outputs
            from_the_network += footprint.outputs
            causes |= self._output_causes
        size = steps * (from_the_env + from_the_network)

        # It counts twice, as its steps are stacked while they are still held one by one.
        on_the_host = size if self._place == "host" else steps * from_the_env
        least = 2 * on_the_host + n_steps * _A_TENSOR
        likely = 2 * size + n_steps * _OBJECTS_OF_A_ROLLOUT_STEP
        yield Share("the rollout, and its copy for learning", least, likely, causes, "gathering")

        layer = steps * footprint.widest_in_critic
        name = "the critic's pass over the rollout"
        yield Share(name, layer, 2 * layer, self._network_causes | length, "valuing", self._place)

        # The host's allocator seldom gives the single steps back.
        kept = likely if self._place == "host" else size
        yield Share("the rollout", steps * footprint.view, kept, causes, "learning", self._place)

    def _rollout_updates(self, n_steps: int) -> Iterator[Share]:
        steps = n_steps * self._run.n_envs
        batch_size = getattr(self._algorithm, "batch_size", None) or steps
        if batch_size < steps:
            yield self._batch(batch_size, 1, {"batch_size": batch_size})
        else:
            yield self._batch(steps, 1, {"n_steps": n_steps, "n_envs": self._run.n_envs})
        may_end_early = getattr(self._algorithm, "target_kl", None) is not None
        if hasattr(self._algorithm, "n_critic_updates"):  # a `target_kl` then limits only the actor
            epochs = self._algorithm.n_critic_updates
            yield _metrics(epochs, {"n_critic_updates": epochs})
        elif not may_end_early:
            epochs = getattr(self._algorithm, "n_epochs", 1)
            yield _metrics(epochs, {"n_epochs": epochs})

    def _replay(self, settings: ReplaySettings) -> Share:
        a_step = _REPLAY_NUMBERS
        if getattr(settings, "prioritized_replay", False):
            a_step += _A_PRIORITY
        if self._group is not None:
            a_step += _stored_bytes(self._group)
        compressed = _compressed(settings, _leaf_bytes(self._group) if self._group else [])
        return _replay_share(
            settings, self._run.n_timesteps + self._demonstrated_steps, a_step, compressed
        )

    def _sequences(self, settings: BufferSettings) -> Iterator[Share]:
        """Yield the shares of a replay of sequences, but for what `joint_shares` has."""
        a_step = self._footprint.memory
        arrays = [a_step]
        if self._group is not None:
            a_step += self._agents * (_stored_bytes(self._group) + _FLAGS_OF_AN_AGENT)
            arrays += [self._agents * size for size in _leaf_bytes(self._group)]
        yield _replay_share(settings, self._run.n_timesteps, a_step, _compressed(settings, arrays))
        if self._learns:
            causes = {key: getattr(settings, key, 1) for key in ("batch_size", "sequence_length")}
            causes["burn_in"] = getattr(settings, "burn_in", 0)
            steps = settings.batch_size * (causes["sequence_length"] + causes["burn_in"])
            # All groups learn in one loss.
            yield replace(
                self._batch(steps, 2 if steps == settings.batch_size else 1, causes), stays=True
            )
            updates = settings.gradient_steps
            yield _metrics(max(updates, 1), {"gradient_steps": updates})

    def _replay_updates(self, settings: ReplaySettings) -> Iterator[Share]:
        causes = {"batch_size": settings.batch_size}
        yield self._batch(settings.batch_size, 2, causes)

        stack = self._settings.policy.frame_stack
        size = settings.batch_size * (_A_STEP_OF_A_RETURN * settings.n_steps + _AN_INDEX * stack)
        causes = causes | {"n_steps": settings.n_steps, "frame_stack": stack}
        yield Share("drawing a batch", size, size, causes, "gathering")

        updates = settings.gradient_steps
        yield _metrics(max(updates, 1), {"gradient_steps": updates})

    def _beyond_a_minibatch(self, steps: int) -> Share:
        """Return what a pass over this many steps adds to the share of a minibatch."""
        batch_size = getattr(self._algorithm, "batch_size", None) or steps
        causes = {"batch_size": batch_size}
        if self._has_rollouts:
            causes = {"n_steps": self._algorithm.n_steps, "n_envs": self._run.n_envs}
        share = self._batch(max(steps - batch_size, 0), 1, causes)
        return replace(share, name="the steps that pass through the network at once")

    def _batch(self, steps: int, views: int, causes: Mapping[str, int]) -> Share:
        """Return the share of a batch of `steps`, each of which has that many `views`."""
        footprint = self._footprint
        data = steps * views * footprint.view
        # bf16, a compiled step, or a loss that runs only some of the network may keep just half.
        least = data + steps * (footprint.activations // 2 + footprint.quantile_pairs)
        # The backward pass holds a gradient on each side of the widest layer, and a loss holds a
        # few copies of the outputs.
        passing = 2 * footprint.widest + 4 * footprint.outputs + 6 * footprint.quantile_pairs
        likely = views * data + steps * (footprint.activations + passing)
        causes = {**self._network_causes, **causes}
        name = "a batch, with its activations"
        return Share(name, least, likely, causes, "learning", self._place)


def joint_shares(spec: RunSpec, layout: Layout, place: Place) -> Iterator[Share]:
    """Yield what is held once for all groups: a replay's global state, and a mixer or critics."""
    settings = spec.settings.algorithm
    state = [] if layout.state_space is None else Leaves(layout.state_space).spaces.values()
    has_replay = find_algorithm(spec.algo).traits.replay
    is_single = isinstance(settings, ReplaySettings)
    if has_replay and isinstance(settings, BufferSettings) and not is_single:
        arrays = [math.prod(leaf.shape) * leaf.dtype.itemsize for leaf in state]
        a_step = _SEQUENCE_NUMBERS + sum(arrays)
        steps = spec.settings.run.n_timesteps
        yield _replay_share(settings, steps, a_step, _compressed(settings, arrays))

    features = sum(numbers_in(leaf) for leaf in state if not is_byte_image(leaf))
    groups = layout.groups.values()
    actions = [numbers_in(group.action_space) for group in groups for _ in group.agents]
    count, causes = settings.joint_weights(spec.settings.policy, features, actions)
    if count:
        weights = FLOAT * count
        # Beside the weights there are a target, the gradients and the optimiser's state.
        copies = 3 + optimiser_copies(spec.settings.policy.policy_kwargs)
        name = "the networks that serve all groups"
        yield Share(name, 2 * weights, copies * weights, causes, place=place)
    if count and isinstance(settings, BufferSettings):
        layer = FLOAT * settings.batch_size * max(causes.values())
        causes = causes | {"batch_size": settings.batch_size}
        name = "a batch in their widest layer"
        yield Share(name, layer, 3 * layer, causes, "learning", place, stays=True)


def _compressed(settings: BufferSettings, arrays: Iterable[int]) -> int:
    """Return how many of the bytes in a step's `arrays` are kept compressed."""
    if not settings.compress_replay:
        return 0
    return sum(size for size in arrays if size >= SMALLEST_COMPRESSED)


def _replay_share(
    settings: BufferSettings, steps_given: int, a_step: int, compressed: int = 0
) -> Share:
    """`compressed` is how many of the bytes in `a_step` are kept compressed."""
    steps = min(settings.buffer_size, steps_given)  # it gets memory only as it fills
    name = f"the replay buffer, at {steps:,} steps"
    if steps < settings.buffer_size:
        name += f" of {settings.buffer_size:,}"
    causes = {"buffer_size": settings.buffer_size}
    least = steps * (a_step - compressed)  # a blank frame compresses to next to nothing
    likely = least + steps * compressed // _LIKELY_COMPRESSION
    return Share(name, least, likely, causes, is_filled_by_training=True)


def _metrics(updates: int, causes: Mapping[str, int]) -> Share:
    """Return the share of the tensor of metrics that each update leaves, until the round ends."""
    least = updates * _A_TENSOR
    return Share("the metrics of a round of updates", least, 3 * least, causes, "learning")


def _leaf_bytes(group: Group) -> list[int]:
    leaves = Leaves(group.observation_space).spaces.values()
    return [math.prod(leaf.shape) * leaf.dtype.itemsize for leaf in leaves]


def _stored_bytes(group: Group) -> int:
    """Return the bytes of a step in replay, which holds each frame once, as the env gave it."""
    frame = sum(_leaf_bytes(group))
    masks = sum(choice_counts(group.action_space)) if group.masked else 0
    action = FLOAT * math.prod(ActionFormat(group.action_space).shape)
    return frame + masks + action


def _if_large(name: str, space: spaces.Space) -> dict[str, int]:
    return {name: numbers_in(space)} if numbers_in(space) > _SMALL_SPACE else {}


def _counts_in(policy_kwargs: dict[str, Any]) -> dict[str, int]:
    """Return, for each key that may size the network, the largest count under it."""
    values = dict(policy_kwargs)
    for key, value in values.pop("features_extractor_kwargs").items():
        # The encoder's arguments are as they were typed, so 1e8 is still a float.
        is_whole = isinstance(value, float) and value.is_integer()
        values[key] = int(value) if is_whole else value
    add_nothing = ("kernels", "strides", "renorm_warmup_steps")
    return {key: _largest(value) for key, value in values.items() if key not in add_nothing}


def _largest(value: Any) -> int:
    """Return the largest whole number in `value`, or the length of a list if that is more."""
    if isinstance(value, dict):
        return max(map(_largest, value.values()), default=0)
    if isinstance(value, list | tuple):
        return max([len(value), *map(_largest, value)])
    return value if type(value) is int else 0
