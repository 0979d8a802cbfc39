"""A model's episodes, written down as a Minari dataset."""

import os
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from touchline.base import seeds
from touchline.base.errors import InputError
from touchline.base.references import require_extra
from touchline.envs.format.masks import MASK_KEY
from touchline.envs.format.spaces import Leaves
from touchline.envs.format.step_format import SOLO, Episode, GroupArrays
from touchline.envs.pool.array_pool import ArrayPool
from touchline.envs.recipe import EnvFactory, EnvRecipe
from touchline.envs.wrappers.time_limits import with_backstop
from touchline.interop.env_choice import offering_a_successor
from touchline.interop.minari.writer import place_for, write_dataset
from touchline.models.evaluation import Evaluation, play
from touchline.models.model import Model
from touchline.models.playback import borrowing_generators, opened


@dataclass(frozen=True)
class Recording:
    """A dataset that has been written. It stands for its path, as in `demonstrations=`.

    Attributes:
        path: the dataset's folder.
        steps: the steps in it.
        score: the recorded episodes' scores, as `evaluate` gives them.
    """

    path: Path
    steps: int
    score: Evaluation

    def __fspath__(self) -> str:
        return os.fspath(self.path)


def record(
    model: Any,
    output: str | os.PathLike[str],
    episodes: int = 100,
    seed: int = 0,
    *,
    env: str | EnvFactory | None = None,
    env_kwargs: Mapping[str, Any] | None = None,
    deterministic: bool | None = None,
    **load_options: Any,
) -> Recording:
    """Play whole episodes and write them as a Minari dataset, as `touchline record` does.

    `output` is a folder, or an id such as `lander/expert-v0` for Minari's local store. It must be
    new. The other arguments are those of `evaluate`, which plays the same episodes.
    """
    counts = {"episodes": episodes}
    with opened(model, env, env_kwargs, seed, counts, load_options, "record") as (model, recipe):
        return write_episodes(model, recipe, output, int(episodes), int(seed), deterministic)


def write_episodes(
    model: Model,
    recipe: EnvRecipe,
    output: str | os.PathLike[str],
    episodes: int,
    seed: int,
    deterministic: bool | None,
) -> Recording:
    """Do the work of `record` in the recipe's env."""
    if model.agents is not None:
        raise InputError("A Minari dataset holds one agent's episodes, and this model is a team.")
    require_extra("minari", "minari", "h5py", needed_by="Recording")
    path = place_for(output)
    seed = seeds.for_evaluation(seed)
    with ExitStack() as stack:
        stack.enter_context(offering_a_successor(recipe))
        stack.enter_context(borrowing_generators(seed))
        make_env = with_backstop(recipe.factory())
        pool = stack.enter_context(ArrayPool(make_env, 1, seed, needs=model.needs))
        model.require_fit(pool.layout)
        tape = _Tape(pool.arrays[SOLO])
        played = tape.episodes(play(model, pool, deterministic, seed, recipe), episodes)
        description = (
            f"Played in {recipe.name} by a model of {model.steps:,} steps of {model.algo}."
        )
        group = pool.layout.groups[SOLO]
        write_dataset(
            path, played, group, recipe, algorithm_name=model.algo, description=description
        )
    return Recording(path, tape.steps, Evaluation(tape.scored))


class _Tape:
    """Copies the steps of one env out of the pool's arrays.

    Attributes:
        steps: those copied so far.
        scored: the scored episodes so far.
    """

    def __init__(self, arrays: GroupArrays) -> None:
        self.steps = 0
        self.scored: list[Episode] = []
        self._arrays = arrays
        self._leaves = Leaves(arrays.group.observation_space)

    def episodes(self, steps: Iterator[list[Episode]], count: int) -> Iterator[dict[str, Any]]:
        """Yield episodes in Minari's terms, until `count` have been scored.

        An episode ends where a learner sees it end, so on Atari a scored game may be several.
        """
        arrays = self._arrays
        frames = [self._frame(arrays.observations, arrays.action_masks)]
        actions = []
        rewards = []
        for ended in steps:
            self.steps += 1
            self.scored += ended
            actions.append(arrays.actions[0, 0].copy())
            rewards.append(arrays.rewards.item())
            if arrays.terminated.item() or arrays.truncated.item():
                frames.append(self._frame(arrays.last_observations, arrays.last_action_masks))
                yield self._episode(frames, actions, rewards)
                frames, actions, rewards = [], [], []
            if len(self.scored) == count:
                return
            frames.append(self._frame(arrays.observations, arrays.action_masks))

    def _frame(self, observations: dict[str, np.ndarray], masks: np.ndarray | None) -> Any:
        flat = {key: array[0, 0].copy() for key, array in observations.items()}
        return flat, None if masks is None else masks[0, 0].astype(np.int8)

    def _episode(self, frames: list[Any], actions: list[Any], rewards: list[float]) -> Any:
        arrays = self._arrays
        observations, masks = zip(*frames, strict=True)
        flat = {key: np.stack([each[key] for each in observations]) for key in observations[0]}
        is_last = np.arange(len(rewards)) == len(rewards) - 1
        return {
            "observations": self._leaves.join(flat),
            "actions": arrays.action_format.unpack(np.stack(actions)),
            "rewards": np.array(rewards),
            "terminations": is_last & arrays.terminated.item(),
            "truncations": is_last & arrays.truncated.item(),
            "infos": {MASK_KEY: np.stack(masks)} if arrays.group.masked else {},
        }
