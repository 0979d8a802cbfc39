"""A new run that begins with an earlier model's weights, normalisation and replay.

A dry run comes through here, so torch is imported only once there is a model to load.
"""

import logging
import re
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from touchline.algorithms import find_algorithm
from touchline.base.errors import InputError
from touchline.envs.format.step_format import Layout
from touchline.interop import fit
from touchline.interop.env_choice import EnvChoice
from touchline.models.locating import REPLAY_BUFFER
from touchline.runs.spec import RunSpec
from touchline.settings.resolve import ResolvedSettings
from touchline.settings.revisions import revised
from touchline.settings.zoo.names import ATARI_WRAPPER

if TYPE_CHECKING:
    from touchline.models.model import Model
    from touchline.parts.experience.policy import Policy
    from touchline.parts.experience.replay.base import Replay

# These settings stay the new run's, as they bear on learning and not on the network.
_OF_THE_OPTIMISER = ("optimizer_class", "optimizer_kwargs")
_OF_THE_REWARD = ("norm_reward", "clip_reward", "gamma")
_CRITIC_GAMMA = "critic_gamma"  # carried by a model whose critic was fitted for a later run

logger = logging.getLogger("touchline")


def with_warm_start(spec: RunSpec) -> "tuple[RunSpec, WarmStart | None]":
    """Return the spec as it follows the model that the run starts from, and that start, if any."""
    path = spec.options.trained_agent
    if spec.trained_model is not None:
        start = WarmStart(spec.algo, spec.trained_model, None)
    elif path is not None:
        start = WarmStart(spec.algo, _load(path, spec), path)
    else:
        return spec, None
    return replace(spec, settings=start.fitted(spec.settings)), start


class WarmStart:
    """Hands an earlier `model` over to a run of `algo`. The model itself is never changed.

    `path` is the file or folder that the model came from, or None for one that was in memory.
    """

    def __init__(self, algo: str, model: "Model", path: Path | None) -> None:
        self._algo = algo
        self._model = model
        self._path = path
        self._name = "trained_agent" if path is None else str(path)
        self._sources: dict[str, str] = {}  # for each of the run's groups, the model's policy
        self._has_other_agents = False

    def fitted(self, settings: ResolvedSettings) -> ResolvedSettings:
        """Return the settings with the model's architecture and preprocessing of observations."""
        ours = settings.to_data()
        model = self._model
        usual = [
            each for each in model.policies.values() if each.group.sides[0] not in model.side_algos
        ]
        theirs = _followed(usual[0], settings) if usual else {}
        theirs |= self._sides_for(settings)
        theirs["env_wrapper"] = [self._with_its_grey(wrapper) for wrapper in ours["env_wrapper"]]
        source = f"the {self._model.algo} model {self._name}"
        fitted = revised(self._algo, settings, theirs, source)
        if fitted.sides:
            fitted = revised(self._algo, fitted, {"per_team": self._each_side(fitted)}, source)

        replaced = [key for key, value in fitted.to_data().items() if ours.get(key) != value]
        if ours["policy"] is None:  # it was left to the observations, so nothing is overruled
            replaced = [key for key in replaced if key != "policy"]
        if replaced:
            logger.warning("These settings follow %s: %s.", self._name, ", ".join(replaced))
        self._warn_of_another_discount(fitted.algorithm.gamma)
        return fitted

    def require_fit(self, layout: Layout) -> None:
        """Refuse an env for which a new network would not take the weights, or misread them."""
        from touchline.models.moving import sources_of

        lead = f"The env does not fit {self._name}"
        self._sources = sources_of(self._model, layout, lead)
        self._has_other_agents = bool(self._model.differences(layout))
        for name, source in self._sources.items():
            earlier = self._model.policies[source].group.observation_space
            fit.refuse(fit.in_order(earlier, layout.groups[name].observation_space), lead)

    def give_weights(self, model: "Model") -> None:
        """Copy the earlier weights, normalisation and carried tensors into a new model."""
        from touchline.models.moving import moved_weights

        for name, policy in model.policies.items():
            source = self._sources[name]
            earlier = self._model.policies[source]
            stored = moved_weights(earlier, policy, f"'{source}' in {self._name}")
            algos = self._model.algo_of(source), model.algo_of(name)
            policy.load_state_dict(self._weights_for(stored, policy.state_dict(), *algos))
            policy.carried = {key: tensor.clone() for key, tensor in earlier.carried.items()}
            policy.carried.pop(_CRITIC_GAMMA, None)

    def give_replays(self, replays: list["Replay"]) -> None:
        """Fill the `replays` from a file that was saved beside the model, as the Zoo does."""
        from touchline.parts.ranks import current_ranks
        from touchline.runs.storage.state_file import load_state

        if self._path is None:
            return
        folder = self._path if self._path.is_dir() else self._path.parent
        ours = folder / REPLAY_BUFFER
        pickled = folder / "replay_buffer.pkl"
        if ours.exists() and self._has_other_agents:
            logger.warning("%s is of other agents, so the replay buffer starts empty.", ours)
        elif ours.exists() and current_ranks().count > 1:
            raise InputError(
                f"{ours} cannot be shared among ranks. Move it away to start without it."
            )
        elif ours.exists():
            state = load_state(ours)
            states = [state, *state.get("other_replays", ())]
            try:
                if len(states) != len(replays):
                    raise InputError(f"it holds {len(states)} replays, and the run {len(replays)}")
                for replay, saved in zip(replays, states, strict=True):
                    replay.inherit(saved["store"])
            except InputError as error:
                raise InputError(
                    f"{ours} does not fit: {error}. Move it away to start without it."
                ) from None
            logger.info("Starting with the replay buffer in %s.", ours)
        elif pickled.exists():
            logger.warning(
                "%s is a pickle, and is not loaded: the replay buffer starts empty.", pickled
            )

    def _sides_for(self, settings: ResolvedSettings) -> dict[str, Any]:
        """Return the model's `teams` and `per_team`, wherever the run leaves those open."""
        if self._model.agents is None:
            return {}
        teams = settings.run.teams or self._model.needs.sides.teams
        of_the_model = {
            side: {"algo": algo}
            for side, algo in self._model.side_algos.items()
            if side in teams or not teams
        }
        per_team = of_the_model | settings.given.get("per_team", {})
        return {"teams": dict(teams), "per_team": per_team}

    def _each_side(self, settings: ResolvedSettings) -> dict[str, Any]:
        """Return `per_team`, in which each side follows the model's policy on that side."""
        entries = dict(settings.given["per_team"])
        for name, side in settings.sides.items():
            for policy in self._model.policies.values():
                if name in policy.group.sides:
                    entries[name] = entries[name] | _followed(policy, side.settings)
        return entries

    def _warn_of_another_discount(self, gamma: float) -> None:
        for policy in self._model.policies.values():
            theirs = policy.carried.get(_CRITIC_GAMMA)
            if theirs is not None and theirs.item() != gamma:
                logger.warning(
                    "The critic of %s was fitted with gamma %g, and this run has %g, so its first "
                    "values are wrong. Clone with this run's gamma.",
                    self._name,
                    theirs.item(),
                    gamma,
                )

    def _weights_for(
        self, stored: dict[str, Any], built: dict[str, Any], earlier_algo: str, algo: str
    ) -> dict[str, Any]:
        """Return the tensors for a new policy, which are all the model's unless heads differ.

        A user's algorithm may add heads to a model's network, and another may leave those out.
        Where both happen at once, layers have more likely been renamed, so that is refused.
        """
        added = [name for name in built if name not in stored]
        left_out = [name for name in stored if name not in built]
        if added and not left_out and not find_algorithm(algo).is_built_in:
            logger.warning("%s lacks %s, so these start afresh.", self._name, _modules_of(added))
            stored = stored | {name: built[name] for name in added}
        elif left_out and not added and not find_algorithm(earlier_algo).is_built_in:
            logger.warning("This run leaves out %s of %s.", _modules_of(left_out), self._name)
            stored = {name: stored[name] for name in built}
        fit.refuse(fit.in_weights(stored, built), f"This run's network does not fit {self._name}")
        return stored

    def _with_its_grey(self, wrapper: dict[str, Any]) -> dict[str, Any]:
        """Keep the model's way of greying Atari frames, since SB3's differs a little from ours."""
        if ATARI_WRAPPER not in wrapper:
            return wrapper
        theirs = dict(self._model.recipe().wrappers).get(ATARI_WRAPPER)
        if not theirs:
            return wrapper
        order = {"grayscale_before_max": theirs["grayscale_before_max"]}
        return {ATARI_WRAPPER: wrapper[ATARI_WRAPPER] | order}


def _load(path: Path, spec: RunSpec) -> "Model":
    from touchline.models.loading import load_for

    env_id = spec.env if isinstance(spec.env, str) else None
    choice = EnvChoice(env_id, packages=spec.options.gym_packages)
    return load_for(path, choice, spec.trusted, to_train_in=spec.recipe())


def _followed(policy: "Policy", settings: ResolvedSettings) -> dict[str, Any]:
    """Return a policy's settings, but for those that stay the run's."""
    theirs = policy.settings.model_dump(mode="json")
    given = settings.given.get("policy_kwargs", {})
    theirs["policy_kwargs"] = _policy_kwargs(theirs["policy_kwargs"], given)
    normalize = settings.to_data()["normalize"]
    if normalize and theirs["normalize"]:
        theirs["normalize"] |= {key: normalize[key] for key in _OF_THE_REWARD}
    return theirs


def _policy_kwargs(of_the_model: dict[str, Any], given: dict[str, Any]) -> dict[str, Any]:
    """Join the model's network with the run's optimiser, and with keys that the model lacks."""
    network = {key: value for key, value in of_the_model.items() if key not in _OF_THE_OPTIMISER}
    return network | {key: value for key, value in given.items() if key not in network}


def _modules_of(tensors: list[str]) -> str:
    """Name the modules that hold these tensors: `network.aux.0.weight` lies in `aux`."""
    names = (name.removeprefix("network.") for name in tensors)
    modules = (re.sub(r"(\.\d+)*\.\w+$", "", name) for name in names)
    return ", ".join(dict.fromkeys(modules))
