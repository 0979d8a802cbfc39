"""A model in its env again: scored, watched or filmed."""

import os
import sys
from collections.abc import Iterator
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium.spaces import Discrete

from touchline.envs.array_pool import ArrayPool, count_workers
from touchline.envs.recipe import EnvRecipe
from touchline.envs.spaces import choice_counts
from touchline.envs.step_format import SOLO, Episode
from touchline.experiment import seeds
from touchline.experiment.evaluation import Evaluation, evaluate, play, with_backstop
from touchline.experiment.model import Model


def has_display() -> bool:
    return sys.platform != "linux" or bool(os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY"))


def score(
    model: Model, recipe: EnvRecipe, episodes: int, n_envs: int, seed: int, deterministic: bool | None
) -> Evaluation:
    seed, n_envs = seeds.for_evaluation(seed), min(n_envs, episodes)
    make_env = partial(with_backstop, recipe.factory())
    with (
        seeds.borrowing_globals(seed),
        ArrayPool(make_env, n_envs, seed, count_workers(recipe, n_envs), model.uses_masks) as pool,
    ):
        return evaluate(play(model, pool, deterministic, seed), n_envs, episodes)


def watch(
    model: Model, recipe: EnvRecipe, steps: int, n_envs: int, seed: int, deterministic: bool | None, render: bool
) -> Iterator[list[Episode]]:
    """Plays some steps, in a window if `render`, and yields the episodes that each one ended."""
    seed = seeds.for_evaluation(seed)
    make_env = recipe.factory()
    makers = iter([recipe.with_kwargs({"render_mode": "human"}).factory()] if render else [])  # one window is enough
    with (
        seeds.borrowing_globals(seed),
        ArrayPool(lambda: next(makers, make_env)(), n_envs, seed, use_masks=model.uses_masks) as pool,
    ):
        yield from islice(play(model, pool, deterministic, seed), steps)


def film(
    model: Model | None,
    recipe: EnvRecipe,
    output: Path,
    episodes: int,
    steps: int | None,
    seed: int,
    deterministic: bool | None,
) -> Evaluation:
    """Records whole episodes, or at most `steps` steps, of a model or of random actions."""
    from touchline.envs.video import Filmed, VideoFile, prepare_headless_rendering

    if not has_display():
        prepare_headless_rendering()
    seed, make_env = seeds.for_evaluation(seed), recipe.with_kwargs({"render_mode": "rgb_array"}).factory()
    use_masks = model is None or model.uses_masks
    with (
        seeds.borrowing_globals(seed),
        VideoFile(output) as video,
        ArrayPool(lambda: Filmed(with_backstop(make_env), video), 1, seed, use_masks=use_masks) as pool,
    ):
        played = _play_randomly(pool, seed) if model is None else play(model, pool, deterministic, seed)
        return evaluate(islice(played, steps), 1, episodes)


def _play_randomly(pool: ArrayPool, seed: int) -> Iterator[list[Episode]]:
    arrays = pool.arrays[SOLO]
    space = arrays.group.action_space
    space.seed(seed)
    while True:
        mask: Any = None
        if arrays.action_masks is not None:
            mask = tuple(np.split(arrays.action_masks[0, 0].astype(np.int8), np.cumsum(choice_counts(space))[:-1]))
        arrays.actions[0, 0] = space.sample(mask[0] if mask and isinstance(space, Discrete) else mask)
        yield pool.step().episodes
