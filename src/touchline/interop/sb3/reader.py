"""From an SB3 zip, and the Zoo's folder around it, to a policy that takes the same actions."""

import logging
import pickle
import zipfile
import zlib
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
from touchline.interop.env_choice import EnvChoice, StoredRecipe, layout_of
from touchline.interop.sb3.architecture import Weights, has_a_noise_network, network_settings
from touchline.interop.sb3.archive import Sb3Zip
from touchline.interop.sb3.env import env_settings, recipe_for
from touchline.interop.sb3.frames import before_stacking, count_frames
from touchline.interop.sb3.vec_normalize import VecNormalizeFile, find_vec_normalize
from touchline.interop.sb3.weights import copy_weights
from touchline.interop.sb3.zoo_folder import ZooFolder
from touchline.parts.experience.policy import Policy
from touchline.parts.networks.values.q_network import QNetwork
from touchline.parts.settings import PolicySettings
from touchline.parts.sizing.stored_size import require_room_for_policy
from touchline.settings.entries import Entry
from touchline.settings.resolve import resolve

_SIGNS_OF_DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    pickle.UnpicklingError,
    AttributeError,
    EOFError,
    LookupError,
    OSError,
    RuntimeError,
    TypeError,
    ValueError,
)

logger = logging.getLogger("touchline")


@dataclass(frozen=True)
class Imported:
    """What a zip holds, under the names that `Model` has for it."""

    algo: str
    policy: Policy
    recipe: StoredRecipe
    steps: int


def import_zip(
    path: Path,
    choice: EnvChoice,
    trusted: list[str],
    device: torch.device,
    statistics: str | None,
    to_train_in: EnvRecipe | None = None,
) -> Imported:
    """Read an SB3 zip. `statistics` is the path of a VecNormalize pickle, or "none".

    The policy must fit the env `to_train_in`, or else one that `choice` changes. The model's own
    env may be missing.
    """
    try:
        return _import(Sb3Zip(path), choice, trusted, device, statistics, to_train_in)
    except InputError:
        raise
    except PermissionError as error:
        raise InputError(f"Cannot read {error.filename}: {error.strerror}.") from error
    except _SIGNS_OF_DAMAGE as error:
        reason = " ".join(repr(error).split())[:400]
        raise InputError(
            f"{path} is damaged, or is not an SB3 model that can be imported: {reason}"
        ) from error


def _import(
    model: Sb3Zip,
    choice: EnvChoice,
    trusted: list[str],
    device: torch.device,
    statistics: str | None,
    to_train_in: EnvRecipe | None,
) -> Imported:
    zoo = ZooFolder.around(model.path)
    algo = find_algorithm(model.algo).name
    if zoo is None and choice.kwargs and choice.source is None:
        raise InputError(f"{model.path} does not name its env, so --env-kwargs needs --env.")
    normaliser = find_vec_normalize(model, zoo, statistics)
    weights = model.tensors("policy.pth")
    observations = model.space("observation_space")
    seen = Group((SOLO,), observations, model.space("action_space"), model.is_masked)

    values = env_settings(zoo) | network_settings(model, weights, observations)
    values |= {"n_timesteps": 1, "normalize": normaliser and normaliser.settings}
    source = zoo.inner / "config.yml" if zoo else model.path
    settings = resolve(algo, Entry(values, str(source), algo), {})
    has_cnn = values["policy"] == "CnnPolicy"
    recipe = StoredRecipe(partial(recipe_for, settings.run, zoo, trusted, has_cnn), choice)

    frames = settings.policy.frame_stack
    needs = Needs(masks=seen.masked)
    if to_train_in is not None or choice.changes_the_env:
        layout = layout_of(to_train_in or recipe(), needs)
        _refuse_normalised_images(normaliser, layout)
        if zoo is None and not layout.is_team:
            frames = _guess_frames(model, observations, layout.groups[SOLO].observation_space)
        group = _group_in_env(seen, frames, layout)
        differences = fit.in_layouts(Layout({SOLO: group}), layout)
        fit.refuse(differences, f"The env does not fit {model.path}")
    elif zoo is not None:
        group = _group_in_env(seen, frames, _layout_if_at_hand(recipe, needs))
    else:
        group = seen
    _refuse_normalised_images(normaliser, Layout({SOLO: group}), has_cnn)

    policy_settings = settings.policy.model_copy(update={"frame_stack": frames})
    policy = _build_policy(model, weights, group, policy_settings, device)
    _require_the_same_images(model, observations, policy)
    _fill(policy, model, weights)
    if normaliser is not None:
        normaliser.copy_to(policy)
    return Imported(algo, policy, recipe, int(model.number("num_timesteps")))


def _build_policy(
    model: Sb3Zip, weights: Weights, group: Group, settings: PolicySettings, device: torch.device
) -> Policy:
    record = find_algorithm(model.algo)
    network = record.algorithm.Network
    stored_bytes = sum(weight.nbytes for weight in weights.values())
    with torch.random.fork_rng(devices=[]):  # loading must not disturb a run in the same process
        require_room_for_policy(group, settings, None, network, str(model.path), stored_bytes)
        return record.make_policy(group, settings, device)


def _fill(policy: Policy, model: Sb3Zip, weights: Weights) -> None:
    """Give the policy the zip's weights, and its exploration rate or its temperature."""
    loses_noise = has_a_noise_network(model, weights)
    copy_weights(weights, policy.network, with_noise=not loses_noise)
    if loses_noise:
        logger.warning(
            "%s has an sde_net_arch, which is left out: "
            "its likeliest actions are the same, but its noise is new.",
            model.path,
        )
    if isinstance(policy.network, QNetwork):
        policy.network.exploration_rate.fill_(model.number("exploration_rate"))
    log_temperature = model.variable("log_ent_coef")
    if log_temperature is not None:
        policy.carried["log_temperature"] = log_temperature.detach()


def _layout_if_at_hand(recipe: StoredRecipe, needs: Needs) -> Layout | None:
    try:
        return layout_of(recipe(), needs)
    except Exception:
        # An old env's package can fail in any way. Playing meets that again, and tells of it.
        return None


def _group_in_env(seen: Group, frames: int, layout: Layout | None) -> Group:
    """Return the spaces of the model's env, from those that its network has `seen`."""
    env_observations = None
    actions = seen.action_space
    if layout is not None and not layout.is_team:
        env = layout.groups[SOLO]
        env_observations = env.observation_space
        if not any(fit.in_actions(actions, env.action_space)):
            actions = env.action_space
    observations = before_stacking(seen.observation_space, frames, env_observations)
    return Group((SOLO,), observations, actions, seen.masked)


def _guess_frames(model: Sb3Zip, seen: spaces.Space, env: spaces.Space) -> int:
    """Work out the frame stack from the sizes, which outside a Zoo folder are all that tell."""
    frames = count_frames(seen, env)
    has_images = any(map(is_byte_image, Leaves(seen).spaces.values()))
    if frames > 1 and not has_images:
        logger.warning(
            "%s sees %s times as many numbers as the env gives, "
            "which is taken to be a frame stack.",
            model.path,
            frames,
        )
    return frames


def _require_the_same_images(model: Sb3Zip, seen: spaces.Space, policy: Policy) -> None:
    """Refuse an image whose channels we and SB3 would find on different sides.

    Both take the shortest side, but SB3 looks after stacking.
    """
    for key, leaf in Leaves(seen).spaces.items():
        entry = policy.pipeline.inputs[key]
        channels_first = (entry.shape[-1], *entry.shape[:-1])
        if entry.is_image and leaf.shape != channels_first:
            difference = f"{key}, with the channels first: {leaf.shape} against {channels_first}"
            fit.refuse([difference], f"The env does not fit {model.path}")


def _refuse_normalised_images(
    normaliser: VecNormalizeFile | None, layout: Layout, has_cnn: bool = False
) -> None:
    normalised = normaliser.observations if normaliser else {}
    for group in layout.groups.values():
        for key, leaf in Leaves(group.observation_space).spaces.items():
            if key in normalised and (has_cnn or is_byte_image(leaf)):
                raise InputError(
                    "Models whose images were normalised by VecNormalize cannot be imported."
                )
