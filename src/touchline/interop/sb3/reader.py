"""From an SB3 zip, and the Zoo's folder around it, to a policy that takes the same actions."""

import logging
import pickle
import zipfile
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import torch
from gymnasium import spaces

from touchline.algorithms import find_algorithm
from touchline.base.errors import InputError
from touchline.envs.format.spaces import Leaves, is_byte_image
from touchline.envs.format.step_format import SOLO, Group, Layout, Needs
from touchline.envs.recipe import EnvRecipe
from touchline.interop import fit
from touchline.interop.env_choice import EnvChoice, layout_of
from touchline.interop.sb3.architecture import has_a_noise_network, network_settings
from touchline.interop.sb3.archive import Sb3Zip
from touchline.interop.sb3.env import env_settings, recipe_for
from touchline.interop.sb3.spaces import before_stacking, count_frames
from touchline.interop.sb3.vec_normalize import VecNormalizeFile
from touchline.interop.sb3.weights import copy_weights
from touchline.interop.sb3.zoo_folder import ZooFolder
from touchline.parts.experience.policy import Policy
from touchline.parts.networks.q_network import QNetwork
from touchline.parts.sizing.stored_size import require_room_for_policy
from touchline.settings.entries import Entry
from touchline.settings.resolve import resolve

NO_STATISTICS = "none"
_SIGNS_OF_DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    pickle.UnpicklingError,
    EOFError,
    OSError,
    AttributeError,
)

logger = logging.getLogger("touchline")


@dataclass(frozen=True)
class Imported:
    algo: str
    policy: Policy
    recipe: Callable[[], EnvRecipe]  # a function, since it may need code that the policy does not
    steps: int


def import_zip(
    path: Path,
    choice: EnvChoice,
    trusted: list[str],
    device: torch.device,
    statistics: str | None,
    to_train_in: EnvRecipe | None = None,
) -> Imported:
    """`statistics` is the path of a VecNormalize pickle, or `NO_STATISTICS`.

    The policy must fit the env `to_train_in`, or else one that `choice` changes. The model's own
    env may be missing.
    """
    try:
        model, zoo = Sb3Zip(path), ZooFolder.around(path)
        return _import(model, zoo, choice, trusted, device, statistics, to_train_in)
    except InputError:
        raise
    except PermissionError as error:
        raise InputError(f"Cannot read {error.filename}: {error.strerror}.") from error
    except (*_SIGNS_OF_DAMAGE, LookupError, TypeError, ValueError, RuntimeError) as error:
        reason = " ".join(repr(error).split())[:400]
        raise InputError(
            f"{path} is damaged, or is not an SB3 model that can be imported: {reason}"
        ) from error


def _import(
    model: Sb3Zip,
    zoo: ZooFolder | None,
    choice: EnvChoice,
    trusted: list[str],
    device: torch.device,
    statistics: str | None,
    to_train_in: EnvRecipe | None,
) -> Imported:
    algo = model.algo
    find_algorithm(algo)
    if zoo is None and choice.kwargs and choice.source is None:
        raise InputError(f"{model.path} does not name its env, so --env-kwargs needs --env.")
    normaliser = _normaliser(model, zoo, statistics)
    weights = model.tensors("policy.pth")
    observations, actions = model.space("observation_space"), model.space("action_space")
    seen = Group((SOLO,), observations, actions, model.is_masked)
    values = env_settings(zoo) | network_settings(model, weights, observations)
    values |= {"n_timesteps": 1, "normalize": normaliser and normaliser.settings}
    source = zoo.inner / "config.yml" if zoo else model.path
    settings = resolve(algo, Entry(values, str(source), algo), {})
    has_cnn = values["policy"] == "CnnPolicy"
    recipe = partial(recipe_for, settings.run, zoo, choice, trusted, has_cnn)

    frames, needs = settings.policy.frame_stack, Needs(masks=seen.masked)
    if to_train_in is not None or choice.changes_the_env:
        layout = layout_of(to_train_in or recipe(), needs)
        _refuse_normalised_images(normaliser, layout)
        if zoo is None and not layout.is_team:
            frames = _guess_frames(model, observations, layout.groups[SOLO].observation_space)
        group = _group(seen, frames, layout)
        differences = fit.in_layouts(Layout({SOLO: group}), layout)
        fit.refuse(differences, f"The env does not fit {model.path}")
    elif zoo is not None:
        group = _group(seen, frames, _layout_if_at_hand(recipe, needs))
    else:
        group = seen
    _refuse_normalised_images(normaliser, Layout({SOLO: group}), has_cnn)

    chosen = settings.policy.model_copy(update={"frame_stack": frames})
    stored_bytes = sum(weight.nbytes for weight in weights.values())
    record = find_algorithm(model.algo)
    require_room_for_policy(
        group, chosen, None, record.algorithm.Network, str(model.path), stored_bytes
    )
    with torch.random.fork_rng(devices=[]):
        policy = record.make_policy(group, chosen, device)
    _require_the_same_images(model, observations, policy)
    loses_noise = has_a_noise_network(model, weights)
    copy_weights(weights, policy.network, with_noise=not loses_noise)
    if loses_noise:
        logger.warning(
            "%s has an sde_net_arch, which is left out: its likeliest actions are the same, but its noise is new.",
            model.path,
        )
    if normaliser is not None:
        normaliser.copy_to(policy)
    if isinstance(policy.network, QNetwork):
        policy.network.exploration_rate.fill_(model.number("exploration_rate"))
    if algo in ("sac", "tqc") and (log_temperature := model.variable("log_ent_coef")) is not None:
        policy.carried["log_temperature"] = log_temperature.detach()
    return Imported(algo, policy, recipe, int(model.number("num_timesteps")))


def _layout_if_at_hand(recipe: Callable[[], EnvRecipe], needs: Needs) -> Layout | None:
    try:
        return layout_of(recipe(), needs)
    except Exception:
        # An old env's package can fail in any way. Playing meets that again, and tells of it.
        return None


def _group(seen: Group, frames: int, layout: Layout | None) -> Group:
    """The spaces of the model's env, from those that its network has `seen`."""
    in_env, actions = None, seen.action_space
    if layout is not None and not layout.is_team:
        env = layout.groups[SOLO]
        in_env = env.observation_space
        if not any(fit.in_actions(actions, env.action_space)):
            actions = env.action_space
    observations = before_stacking(seen.observation_space, frames, in_env)
    return Group((SOLO,), observations, actions, seen.masked)


def _guess_frames(model: Sb3Zip, seen: spaces.Space, env: spaces.Space) -> int:
    """Outside a Zoo folder, only the sizes tell of a frame stack."""
    frames = count_frames(seen, env)
    if frames > 1 and not any(map(is_byte_image, Leaves(seen).spaces.values())):
        logger.warning(
            "%s sees %s times as many numbers as the env gives, which is taken to be a frame stack.",
            model.path,
            frames,
        )
    return frames


def _require_the_same_images(model: Sb3Zip, seen: spaces.Space, policy: Policy) -> None:
    """Both take an image's shortest side for its channels, but SB3 looks after stacking."""
    for key, leaf in Leaves(seen).spaces.items():
        entry = policy.pipeline.inputs[key]
        if entry.is_image and leaf.shape != (shape := (entry.shape[-1], *entry.shape[:-1])):
            difference = f"{key}, with the channels first: {leaf.shape} against {shape}"
            fit.refuse([difference], f"The env does not fit {model.path}")


def _refuse_normalised_images(
    normaliser: VecNormalizeFile | None,
    layout: Layout,
    has_cnn: bool = False,
) -> None:
    normalised = normaliser.observations if normaliser else {}
    for group in layout.groups.values():
        for key, leaf in Leaves(group.observation_space).spaces.items():
            if key in normalised and (has_cnn or is_byte_image(leaf)):
                raise InputError(
                    "Models whose images were normalised by VecNormalize cannot be imported."
                )


def _normaliser(
    model: Sb3Zip,
    zoo: ZooFolder | None,
    statistics: str | None,
) -> VecNormalizeFile | None:
    if statistics == NO_STATISTICS:
        return None
    path = Path(statistics) if statistics else zoo.statistics if zoo else None
    if path is not None and path.exists():
        return VecNormalizeFile(path)
    if (
        statistics
        or model.shows_normalisation
        or (zoo and zoo.settings.get("normalize") not in (None, False, "False"))
    ):
        raise InputError(
            f"{model.path} was trained with normalisation, and {path or 'the file of its statistics'} is missing. "
            "Without that it would act wrongly. Name the file in `touchline import --vecnormalize`."
        )
    return None
