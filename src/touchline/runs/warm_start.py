"""A new run that begins with an earlier model's weights, normalisation and replay."""

import logging
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from touchline.base.errors import InputError
from touchline.envs.format.step_format import Layout
from touchline.envs.recipe import EnvRecipe
from touchline.interop import fit
from touchline.interop.env_choice import EnvChoice
from touchline.models import model_file
from touchline.parts.experience.policy import Policy
from touchline.parts.experience.replay.buffer import ReplayBuffer
from touchline.runs.storage.state_file import load_state
from touchline.settings.resolve import ResolvedSettings, revised
from touchline.settings.zoo_names import ATARI_WRAPPER

_STAY_THE_RUNS = ("optimizer_class", "optimizer_kwargs")

logger = logging.getLogger("touchline")


class WarmStart:
    def __init__(
        self, path: Path, trust: Iterable[str], env: str | None, recipe: EnvRecipe | None = None
    ) -> None:
        """`env` is the new run's id, and `recipe` its whole env, with the arguments and the wrappers."""
        self._path, self._folder = path, path if path.is_dir() else path.parent
        choice = EnvChoice(env, packages=recipe.packages if recipe else ())
        self._model = model_file.load_for(path, choice, trust, to_train_in=recipe)

    def fitted(self, algo: str, settings: ResolvedSettings) -> ResolvedSettings:
        """The settings, with the model's architecture and preprocessing of observations in place of their own."""
        ours, theirs = (
            settings.to_data(),
            next(iter(self._model.policies.values())).settings.model_dump(mode="json"),
        )
        given = settings.given.get("policy_kwargs", {})
        network = {
            key: value
            for key, value in theirs["policy_kwargs"].items()
            if key not in _STAY_THE_RUNS
        }
        theirs["policy_kwargs"] = network | {
            key: given[key] for key in _STAY_THE_RUNS if key in given
        }
        if ours["normalize"] and theirs["normalize"]:
            theirs["normalize"] |= {
                key: ours["normalize"][key] for key in ("norm_reward", "clip_reward", "gamma")
            }
        theirs["env_wrapper"] = [self._with_its_grey(wrapper) for wrapper in ours["env_wrapper"]]
        fitted = revised(algo, settings, theirs, f"the {self._model.algo} model {self._path}")
        unset = ("policy",) if ours["policy"] is None else ()
        if replaced := [
            key
            for key, value in fitted.to_data().items()
            if ours.get(key) != value and key not in unset
        ]:
            logger.warning("These settings follow %s: %s.", self._path, ", ".join(replaced))
        return fitted

    def require_fit(self, layout: Layout) -> None:
        """Refuse an env for which a new network would not take the model's weights, or would misread them."""
        differences = self._model.differences(layout)
        for name, policy in self._model.policies.items():
            if name in layout.groups:
                differences += fit.in_order(
                    policy.group.observation_space, layout.groups[name].observation_space
                )
            if policy.state_space is not None and layout.state_space is not None:
                states = policy.state_space, layout.state_space
                in_state = [*fit.in_observations(*states), *fit.in_order(*states)]
                differences += [f"the global state's {difference}" for difference in in_state]
        fit.refuse(differences, f"The env does not fit {self._path}")

    def give_weights(self, policies: dict[str, Policy], layout: Layout) -> None:
        self.require_fit(layout)
        for name, policy in policies.items():
            earlier = self._model.policies[name]
            weights = earlier.state_dict()
            fit.refuse(
                fit.in_weights(weights, policy.state_dict()),
                f"This run's network does not fit {self._path}",
            )
            policy.load_state_dict(weights)
            policy.carried = dict(earlier.carried)

    def give_replay(self, replay: ReplayBuffer) -> None:
        """As in the Zoo, a buffer that was saved beside the model comes with it."""
        if (path := self._folder / model_file.REPLAY_BUFFER).exists():
            state = load_state(path)
            try:
                replay.inherit(state["store"])
            except InputError as error:
                raise InputError(
                    f"{path} does not fit: {error}. Move it away to start without it."
                ) from None
            logger.info("Starting with the replay buffer in %s.", path)
        elif (path := self._folder / "replay_buffer.pkl").exists():
            logger.warning(
                "%s is a pickle, and is not loaded: the replay buffer starts empty.", path
            )

    def _with_its_grey(self, wrapper: dict[str, Any]) -> dict[str, Any]:
        """SB3's Atari frames differ a little from ours, and a model should go on seeing its own."""
        theirs = (
            dict(self._model.recipe().wrappers).get(ATARI_WRAPPER)
            if ATARI_WRAPPER in wrapper
            else None
        )
        order = {"grayscale_before_max": theirs["grayscale_before_max"]} if theirs else None
        return wrapper if order is None else {ATARI_WRAPPER: wrapper[ATARI_WRAPPER] | order}
