"""What each part of a run holds. The parts follow from the kinds of its settings, never from an algorithm's name."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

from gymnasium import spaces

from touchline.envs.format.spaces import Leaves, choice_counts
from touchline.envs.format.step_format import Group, Layout, bytes_needed
from touchline.parts.settings.learning import RolloutSettings
from touchline.parts.settings.replay import ReplaySettings
from touchline.parts.sizing.footprint import FLOAT, Footprint, numbers_in, optimiser_copies
from touchline.runs.memory.estimate import Place, Share
from touchline.runs.spec import RunSpec

NETWORKS = "the networks"

# In bytes. Each is below what was measured, so that it is a lower bound.
_PYTHON_AND_TORCH = 100_000_000
_A_WORKER = 15_000_000
_AN_ENV = 1_000  # its adapter, scorecard and generator
_A_BATCHED_ENV = 200  # its generator
_A_TENSOR = 200  # the Python object, without its numbers
# Bytes that are usual.
_SET_UP_BY_THE_FIRST_UPDATE = 60_000_000  # torch's kernels and their work space
_OBJECTS_OF_A_ROLLOUT_STEP = 3_000

_ROLLOUT_NUMBERS = 10  # bytes of an agent's step: its action, reward and flags
_REPLAY_NUMBERS = 17  # bytes of a step: its reward, flag and three counters
_SMALL_SPACE = 100_000  # numbers. A space is named as a cause only if it has more.


def process_shares(
    spec: RunSpec, layout: Layout | None, is_batched: bool, measured: Mapping[str, int]
) -> list[Share]:
    """`measured` may give the bytes of this `process`, of a `worker` and of an `env`."""
    run = spec.settings.run
    pools = {"n_envs": run.n_envs}
    if run.eval_freq > 0:
        pools["n_eval_envs"] = min(run.n_eval_envs, run.eval_episodes)
    envs = sum(pools.values())
    workers = sum(map(spec.workers, pools.values()))
    each = _A_BATCHED_ENV if is_batched else _AN_ENV
    arrays = 0 if layout is None else bytes_needed(layout, run.n_envs)
    process = max(measured.get("process", 0), _PYTHON_AND_TORCH) + _SET_UP_BY_THE_FIRST_UPDATE
    a_worker = max(measured.get("worker", 0), _A_WORKER)
    # Half of the arrays are for last observations, and are written only when an episode ends.
    least, likely = envs * each + arrays // 2, envs * max(measured.get("env", 0), each) + arrays
    return [
        Share("Python and torch", _PYTHON_AND_TORCH, process),
        Share("the workers", workers * _A_WORKER, workers * a_worker, {"--workers": workers}),
        Share("the envs", least, likely, pools),
    ]


class GroupShares:
    """The shares of one group's learner. Without a group, they are those that the settings alone show."""

    def __init__(
        self, spec: RunSpec, group: Group | None, footprint: Footprint, place: Place
    ) -> None:
        self._spec = spec
        self._run = spec.settings.run
        self._algorithm: Any = spec.settings.algorithm
        self._group = group
        self._footprint = footprint
        self._place = place
        self._agents = len(group.agents) if group else 1
        self._view_causes = {"frame_stack": spec.settings.policy.frame_stack}
        self._output_causes = {}
        if group is not None:
            self._view_causes |= _if_large(
                "the size of the env's observations", group.observation_space
            )
            self._view_causes |= {"the number of agents": self._agents}
            self._output_causes = _if_large("the size of the env's actions", group.action_space)
        network = _counts_in(
            spec.settings.policy.policy_kwargs.model_dump(exclude={"optimizer_kwargs"})
        )
        self._network_causes = network | self._view_causes | self._output_causes

    def __iter__(self) -> Iterator[Share]:
        footprint, algorithm = self._footprint, self._algorithm
        views = self._run.n_envs * (footprint.view + footprint.memory)
        yield Share(
            "the current observations",
            views,
            2 * views,
            {"n_envs": self._run.n_envs} | self._view_causes,
        )
        yield from self._networks()
        if isinstance(algorithm, ReplaySettings):
            yield from self._replay(algorithm)
        elif hasattr(algorithm, "n_steps"):
            yield from self._rollout(algorithm.n_steps)

    @property
    def _learns(self) -> bool:
        """Whether the run is sure to make an update."""
        if not isinstance(self._algorithm, ReplaySettings):
            return True
        return (
            self._algorithm.gradient_steps != 0
            and self._run.n_timesteps > self._algorithm.learning_starts
        )

    def _networks(self) -> Iterator[Share]:
        weights, causes, place = self._footprint.weights, self._network_causes, self._place
        if not weights:
            return
        held = weights * (2 if self._spec.settings.learns_while_collecting else 1)
        # An algorithm with replay need not have a target network.
        target = self._footprint.followed if self._spec.settings.has_replay else 0
        yield Share(NETWORKS, held, held + target, causes, place=place)
        if place == "gpu":
            yield Share(
                "the networks, on their way to the GPU", weights, weights, causes, "building"
            )
        if self._learns:
            state = weights * (1 + optimiser_copies(self._spec.settings.policy.policy_kwargs))
            yield Share(
                "the gradients and the optimiser",
                state,
                state,
                causes,
                "learning",
                place,
                stays=True,
            )
            yield Share("a checkpoint, while it is written", 0, state, causes, "learning")

    def _rollout(self, n_steps: int) -> Iterator[Share]:
        footprint, n_envs = self._footprint, self._run.n_envs
        steps = n_steps * n_envs
        a_step = footprint.view + footprint.memory + self._agents * _ROLLOUT_NUMBERS
        causes = {"n_steps": n_steps, "n_envs": n_envs} | self._view_causes
        if isinstance(
            self._algorithm, RolloutSettings
        ):  # an actor-critic's keeps the actor's outputs
            a_step += footprint.outputs
            causes |= self._output_causes
        size = steps * a_step
        # Its steps are stacked while they are still held one by one.
        least, likely = (
            2 * size + n_steps * _A_TENSOR,
            2 * size + n_steps * _OBJECTS_OF_A_ROLLOUT_STEP,
        )
        if self._place == "gpu":  # there the outputs and memories never reach the host
            least -= 2 * steps * (a_step - footprint.view - self._agents * _ROLLOUT_NUMBERS)
        yield Share("the rollout, and its copy for learning", least, likely, causes, "gathering")
        layer = steps * footprint.widest_in_critic
        sized_by = self._network_causes | {"n_steps": n_steps, "n_envs": n_envs}
        yield Share(
            "the critic's pass over the rollout", layer, 2 * layer, sized_by, "valuing", self._place
        )
        on_device = (
            likely if self._place == "host" else size
        )  # the allocator seldom gives the single steps back
        yield Share(
            "the rollout", steps * footprint.view, on_device, causes, "learning", self._place
        )

        batch_size = min(getattr(self._algorithm, "batch_size", None) or steps, steps)
        sized_by = (
            {"batch_size": batch_size}
            if batch_size < steps
            else {"n_steps": n_steps, "n_envs": n_envs}
        )
        yield from self._batch(batch_size, 1, sized_by)
        if getattr(self._algorithm, "target_kl", None) is None:  # which may end the epochs early
            epochs = getattr(self._algorithm, "n_epochs", 1)
            yield _history(epochs, {"n_epochs": epochs})

    def _replay(self, settings: ReplaySettings) -> Iterator[Share]:
        run, stack = self._run, self._spec.settings.policy.frame_stack
        a_step = _REPLAY_NUMBERS + (8 if getattr(settings, "prioritized_replay", False) else 0)
        if self._group is not None:
            a_step += _stored_bytes(self._group)
        # The system gives it memory only as it fills.
        steps = min(settings.buffer_size, run.n_timesteps)
        name = f"the replay buffer, at {steps:,} steps"
        if steps < settings.buffer_size:
            name += f" of {settings.buffer_size:,}"
        causes = {"buffer_size": settings.buffer_size}
        yield Share(name, steps * a_step, steps * a_step, causes, is_filled_by_training=True)
        if self._learns:
            causes = {"batch_size": settings.batch_size}
            yield from self._batch(settings.batch_size, 2, causes)
            # The times, rewards and discounts of each return, and the ring's rows for each stack.
            indices = settings.batch_size * (20 * settings.n_steps + 8 * stack)
            causes = causes | {"n_steps": settings.n_steps, "frame_stack": stack}
            yield Share("drawing a batch", indices, indices, causes, "gathering")
            yield _history(
                max(settings.gradient_steps, 1), {"gradient_steps": settings.gradient_steps}
            )

    def _batch(self, steps: int, views: int, causes: Mapping[str, int]) -> Iterator[Share]:
        footprint = self._footprint
        data = steps * views * footprint.view
        # Half, for bf16, for a compiled step, and for a loss that runs only some of the network.
        least = data + steps * (footprint.activations // 2 + footprint.quantile_pairs)
        # The backward pass holds a gradient on each side of the widest layer, and a loss a few copies of the outputs.
        passing = 2 * footprint.widest + 4 * footprint.outputs + 6 * footprint.quantile_pairs
        likely = views * data + steps * (footprint.activations + passing)
        causes = {**self._network_causes, **causes}
        yield Share("a batch, with its activations", least, likely, causes, "learning", self._place)


def _history(updates: int, causes: Mapping[str, int]) -> Share:
    """Each update of a round leaves a tensor of figures, until they are averaged."""
    return Share(
        "the figures of a round of updates",
        updates * _A_TENSOR,
        updates * 3 * _A_TENSOR,
        causes,
        "learning",
    )


def _stored_bytes(group: Group) -> int:
    """Replay holds each frame once, as the env gave it."""
    leaves = Leaves(group.observation_space).spaces.values()
    frame = sum(math.prod(leaf.shape) * leaf.dtype.itemsize for leaf in leaves)
    masks = sum(choice_counts(group.action_space)) if group.masked else 0
    return frame + masks + FLOAT * math.prod(group.action_space.shape or ())


def _if_large(name: str, space: spaces.Space) -> dict[str, int]:
    return {name: numbers_in(space)} if numbers_in(space) > _SMALL_SPACE else {}


def _counts_in(settings: Mapping[str, Any]) -> dict[str, int]:
    """The largest whole number under each key of `policy_kwargs`, or the length of a list if that is more."""

    def largest(value: Any) -> int:
        if isinstance(value, dict):
            return max(map(largest, value.values()), default=0)
        if isinstance(value, list | tuple):
            return max([len(value), *map(largest, value)])
        return value if type(value) is int else 0

    # The encoder's arguments are as they were typed, so 1e8 is still a float.
    encoder = {
        key: int(value) if isinstance(value, float) and value.is_integer() else value
        for key, value in settings["features_extractor_kwargs"].items()
    }
    flat = {**settings, **encoder, "features_extractor_kwargs": None}
    return {key: largest(value) for key, value in flat.items() if key not in ("kernels", "strides")}
