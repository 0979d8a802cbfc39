"""A model in envs of its own: scored, watched or filmed."""

import logging
import os
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from itertools import islice
from numbers import Integral
from pathlib import Path
from statistics import fmean
from typing import Any

import torch

from touchline.base import seeds
from touchline.base.errors import InputError
from touchline.envs.format.masks import random_action
from touchline.envs.format.step_format import Episode, Needs
from touchline.envs.pool.array_pool import ArrayPool, count_workers
from touchline.envs.recipe import EnvFactory, EnvRecipe
from touchline.envs.wrappers.time_limits import with_backstop
from touchline.interop.env_choice import EnvChoice, offering_a_successor
from touchline.models.evaluation import Evaluation, collect_episodes, play
from touchline.models.loading import load
from touchline.models.model import Model
from touchline.parts.hardware import using_threads

logger = logging.getLogger("touchline")


def evaluate(
    model: Any,
    env: str | EnvFactory | None = None,
    episodes: int = 20,
    seed: int = 0,
    *,
    env_kwargs: Mapping[str, Any] | None = None,
    deterministic: bool | None = None,
    n_envs: int = 1,
    **load_options: Any,
) -> Evaluation:
    """Score a model on whole episodes, as `touchline eval` does.

    The model and the global random generators are left as they were, so a callback may call this.

    Args:
        model: a `Model`, a `Run`, or the path of a run folder or a model file.
        env: an id or a function that takes the place of the model's env, under its wrappers.
        episodes: how many to play.
        seed: for the envs and for sampled actions.
        env_kwargs: arguments for the env, on top of the stored ones.
        deterministic: take the likeliest actions. Unset, it is true except on Atari and MiniGrid.
        n_envs: the envs that share the episodes.
        load_options: with a path, `best`, `checkpoint`, `trust`, `device` and `algo`, for `load`.
    """
    counts = {"episodes": episodes, "n_envs": n_envs}
    with opened(model, env, env_kwargs, seed, counts, load_options, "evaluate") as (model, recipe):
        if env is None:
            warn_of_eval_env(model)
        return score(
            model, recipe, int(episodes), int(n_envs), int(seed), deterministic, with_infos=True
        )


@contextmanager
def opened(
    model: Any,
    env: str | EnvFactory | None,
    env_kwargs: Mapping[str, Any] | None,
    seed: int,
    counts: Mapping[str, Any],
    load_options: dict[str, Any],
    function: str,
) -> Iterator[tuple[Model, EnvRecipe]]:
    """Check the arguments of a `function` such as `evaluate`, and yield its model and its env."""
    choice = EnvChoice.checked(env, env_kwargs)
    for name, count in counts.items():
        require_whole(name, count, least=1)
    require_whole("seed", seed, least=0)
    # One thread is the command's default, and the threads decide how a product is rounded.
    with borrowing_generators(seeds.for_evaluation(int(seed))), using_threads(1):
        is_at_hand = hasattr(model, "model") and not load_options
        if isinstance(model, str | os.PathLike) and not is_at_hand:
            model = load(model, env=env, env_kwargs=env_kwargs, **load_options)
            recipe = model.recipe()
        else:
            model = _model_of(model, load_options, function, list(counts))
            recipe = model.recipe_with(choice)
        yield model, recipe


def warn_of_eval_env(model: Model) -> None:
    """Call it before scoring a model on its own env, which could pass for the held-out one."""
    if model.had_eval_env:
        logger.warning(
            "This is a score on the training env. The run was evaluated on its eval_env: to play "
            "that, give it as the env."
        )


def score(
    model: Model,
    recipe: EnvRecipe,
    episodes: int,
    n_envs: int,
    seed: int,
    deterministic: bool | None,
    with_infos: bool = False,
) -> Evaluation:
    """Play whole episodes in the recipe's env. `with_infos` gives each its last info."""
    seed = seeds.for_evaluation(seed)
    n_envs = min(n_envs, episodes)
    with offering_a_successor(recipe), borrowing_generators(seed):
        make_env = with_backstop(recipe.factory())
        workers = count_workers(recipe, n_envs)
        needs = replace(model.needs, allows_absence=True)
        with ArrayPool(make_env, n_envs, seed, workers, needs) as pool:
            if with_infos:
                pool.arrays.infos.ask_for_episodes()
            steps = play(model, pool, deterministic, seed, recipe)
            return collect_episodes(steps, n_envs, episodes)


def watch(
    model: Model,
    recipe: EnvRecipe,
    steps: int,
    n_envs: int,
    seed: int,
    deterministic: bool | None,
    render: bool,
) -> Iterator[list[Episode]]:
    """Play some steps, in a window if `render`, and yield the episodes that each one ended."""
    seed = seeds.for_evaluation(seed)
    # Only the first env gets a window.
    shown = iter([recipe.with_kwargs({"render_mode": "human"})] if render else [])

    def make_env() -> Any:
        return next(shown, recipe).factory()()

    with (
        offering_a_successor(recipe),
        borrowing_generators(seed),
        ArrayPool(make_env, n_envs, seed, needs=model.needs) as pool,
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
    """Record whole episodes, or at most `steps` steps, of a model or of random actions."""
    seed = seeds.for_evaluation(seed)
    needs = Needs() if model is None else model.needs
    caption = partial(_own_reward, model) if model and model.opponents.names else None
    with borrowing_generators(seed), filming(recipe, output, seed, needs, caption) as pool:
        if model is None:
            played = _play_randomly(pool, seed)
        else:
            played = play(model, pool, deterministic, seed)
        return collect_episodes(islice(played, steps), 1, episodes)


@contextmanager
def filming(
    recipe: EnvRecipe,
    output: Path,
    seed: int,
    needs: Needs,
    caption: Callable[[Mapping[str, float]], str] | None,
) -> Iterator[ArrayPool]:
    """Yield a pool of one env, each of whose steps adds a frame to the video at `output`."""
    from touchline.envs.rendering.encoding import VideoFile
    from touchline.envs.rendering.video import filmed, prepare_headless_rendering

    if not has_display():
        prepare_headless_rendering()
    with offering_a_successor(recipe), VideoFile(output) as video:
        make_env = with_backstop(recipe.with_kwargs({"render_mode": "rgb_array"}).factory())
        with ArrayPool(lambda: filmed(make_env(), video, caption), 1, seed, needs=needs) as pool:
            yield pool


def _own_reward(model: Model, returns: Mapping[str, float]) -> str:
    """Return a film's caption that leaves out the model's opponents."""
    side_of = model.needs.sides.of
    own = [each for agent, each in returns.items() if side_of(agent) not in model.opponents.names]
    return f"reward {round(fmean(own or [0]), 2):g}"


def has_display() -> bool:
    """Tell whether a window can be opened."""
    if sys.platform != "linux":
        return True
    return bool(os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY"))


def _model_of(given: Any, load_options: dict[str, Any], function: str, counts: list[str]) -> Model:
    model = getattr(given, "model", given)
    if not isinstance(model, Model):
        raise InputError(
            f"{function} takes a Model, a Run or a path, not a {type(given).__name__}."
        )
    if load_options:
        raise InputError(
            f"{function} takes no {', '.join(load_options)} with a model that is already loaded. "
            f"It takes env, {', '.join(counts)}, seed, env_kwargs and deterministic."
        )
    return model


def require_whole(name: str, value: Any, least: int) -> None:
    """Refuse an argument that is no whole number, or is too small."""
    if not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"{name} must be a whole number of {least} or more, not {value!r}.")


@contextmanager
def borrowing_generators(seed: int) -> Iterator[None]:
    """Seed the global generators of Python, NumPy and torch, and afterwards put them back."""
    with seeds.borrowing_globals(seed), torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        yield


def _play_randomly(pool: ArrayPool, seed: int) -> Iterator[list[Episode]]:
    for name, group in pool.layout.groups.items():
        group.action_space.seed(seeds.derive(seed, name))
    while True:
        for arrays, slot in pool.arrays.slots().values():
            mask = None if arrays.action_masks is None else arrays.action_masks[0, slot]
            arrays.actions[0, slot] = random_action(arrays.group.action_space, mask)
        yield pool.step().episodes
