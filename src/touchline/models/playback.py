"""A model in its env again: scored, watched or filmed."""

import os
import sys
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from touchline.base import seeds
from touchline.envs.format.masks import random_action
from touchline.envs.format.step_format import Episode, Needs
from touchline.envs.pool.array_pool import ArrayPool, count_workers
from touchline.envs.recipe import EnvRecipe
from touchline.envs.wrappers.time_limits import with_backstop
from touchline.interop.env_choice import offering_a_successor
from touchline.models.evaluation import Evaluation, evaluate, play
from touchline.models.model import Model


def has_display() -> bool:
    return sys.platform != "linux" or bool(
        os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")
    )


def score(
    model: Model,
    recipe: EnvRecipe,
    episodes: int,
    n_envs: int,
    seed: int,
    deterministic: bool | None,
) -> Evaluation:
    seed, n_envs = seeds.for_evaluation(seed), min(n_envs, episodes)
    with (
        offering_a_successor(recipe),
        seeds.borrowing_globals(seed),
        ArrayPool(
            with_backstop(recipe.factory()),
            n_envs,
            seed,
            count_workers(recipe, n_envs),
            model.needs,
        ) as pool,
    ):
        return evaluate(play(model, pool, deterministic, seed), n_envs, episodes)


def watch(
    model: Model,
    recipe: EnvRecipe,
    steps: int,
    n_envs: int,
    seed: int,
    deterministic: bool | None,
    render: bool,
) -> Iterator[list[Episode]]:
    """Plays some steps, in a window if `render`, and yields the episodes that each one ended."""
    seed = seeds.for_evaluation(seed)
    shown = iter(
        [recipe.with_kwargs({"render_mode": "human"})] if render else []
    )  # one window is enough
    with (
        offering_a_successor(recipe),
        seeds.borrowing_globals(seed),
        ArrayPool(lambda: next(shown, recipe).factory()(), n_envs, seed, needs=model.needs) as pool,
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
    from touchline.envs.rendering.video import VideoFile, filmed, prepare_headless_rendering

    if not has_display():
        prepare_headless_rendering()
    seed, drawn = seeds.for_evaluation(seed), recipe.with_kwargs({"render_mode": "rgb_array"})
    needs = Needs() if model is None else model.needs
    with (
        offering_a_successor(recipe),
        seeds.borrowing_globals(seed),
        VideoFile(output) as video,
        ArrayPool(
            lambda: filmed(with_backstop(drawn.factory())(), video), 1, seed, needs=needs
        ) as pool,
    ):
        played = (
            _play_randomly(pool, seed) if model is None else play(model, pool, deterministic, seed)
        )
        return evaluate(islice(played, steps), 1, episodes)


def _play_randomly(pool: ArrayPool, seed: int) -> Iterator[list[Episode]]:
    for name, group in pool.layout.groups.items():
        group.action_space.seed(seeds.derive(seed, name))
    while True:
        for arrays, slot in pool.arrays.slots().values():
            mask = None if arrays.action_masks is None else arrays.action_masks[0, slot]
            arrays.actions[0, slot] = random_action(arrays.group.action_space, mask)
        yield pool.step().episodes
