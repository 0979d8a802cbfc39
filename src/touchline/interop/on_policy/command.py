"""Turns all the values of a command line of on-policy's into a command of Touchline's."""

import math
import shlex
from collections.abc import Iterator, Mapping
from types import SimpleNamespace
from typing import Any

from touchline.base.errors import InputError
from touchline.interop.on_policy.flags import FLAGS
from touchline.settings.entries import Entry
from touchline.settings.resolve import resolve_quietly

_ALGORITHMS = ("mappo", "rmappo", "ippo", "happo", "mat")
_NEAREST = {"hatrpo": "happo", "mat_dec": "mappo"}
# The two scripts' own defaults.
_DEFAULTS: dict[str, dict[str, Any]] = {
    "mpe": {"scenario_name": "simple_spread", "num_agents": 2},
    "football": {"scenario_name": "academy_3_vs_1_with_keeper"},
}
_NO_SUCH_SCENARIO = "academy_run_and_pass_with_keeper"
_MEANT_SCENARIO = "academy_pass_and_shoot_with_keeper"
_NO_LIMIT = 1e9
_FOOTBALL_STACK = 4

Settings = dict[str, Any]


class Translation:
    """Touchline's command for on-policy's flags, whose defaults stand in for those not `given`.

    Raises InputError if no command does the same.

    Attributes:
        words: the command, without `touchline train`.
        remarks: how the run will differ from on-policy's.
    """

    def __init__(self, given: Mapping[str, Any]) -> None:
        self._given = given
        self._family = _family_of(given)
        defaults = {name: flag.default for name, flag in FLAGS.items()} | _DEFAULTS[self._family]
        self._theirs = SimpleNamespace(**defaults | dict(given))
        self._rollout = self._theirs.n_rollout_threads * self._theirs.episode_length
        self.remarks: list[str] = []

        self._algo = self._choose_algorithm()
        self.words = ["--algo", self._algo, "--env", self._env_id(), "--preset", "none"]
        self.words += [str(word) for option in self._options() for word in option]
        self.words += ["--env-kwargs", *_as_pairs(self._env_kwargs())]
        self.words += ["-params", *_as_pairs(self._without_defaults(self._settings()))]

    def __str__(self) -> str:
        return shlex.join(self.words)

    def _choose_algorithm(self) -> str:
        name = self._theirs.algorithm_name
        if name not in _ALGORITHMS:
            nearest = f" The nearest is {_NEAREST[name]}." if name in _NEAREST else ""
            raise InputError(f"Touchline has no algorithm '{name}'.{nearest}")
        if name in ("mappo", "rmappo") and not self._theirs.use_centralized_V:
            return "ippo"
        return str(name)

    def _env_id(self) -> str:
        scenario = self._theirs.scenario_name
        if self._family == "mpe":
            self.remarks.append(
                "These are mpe2's particles. The copy in on-policy has other rewards and physics, "
                "so the scores do not compare."
            )
        elif self._algo in ("mappo", "rmappo", "happo"):
            self.remarks.append(
                "The critic sees the whole pitch. On-policy's sees only the agent's observation, "
                "as ours does if you add --use_centralized_V to a line for mappo or rmappo."
            )
        if scenario == _NO_SUCH_SCENARIO:
            self.remarks.append(f"gfootball has no {scenario}, so this is the paper's scenario.")
            scenario = _MEANT_SCENARIO
        return f"{self._family}/{scenario}"

    def _options(self) -> Iterator[tuple[str, Any]]:
        theirs = self._theirs
        # The intervals count steps in football, and rollouts in MPE.
        steps = 1 if self._family == "football" else self._rollout
        yield "-n", theirs.num_env_steps
        yield "--seed", theirs.seed
        if "experiment_name" in self._given:
            yield "--name", theirs.experiment_name
        if not theirs.cuda:
            yield "--device", "cpu"
        if "n_training_threads" in self._given:
            yield "--num-threads", theirs.n_training_threads
        if "save_interval" in self._given:
            yield "--save-freq", theirs.save_interval * steps
        if "log_interval" in self._given:
            yield "--log-interval", math.ceil(theirs.log_interval * steps / self._rollout)
        if theirs.use_eval:
            yield "--eval-freq", max(theirs.eval_interval * steps, self._rollout)
            yield "--eval-episodes", theirs.eval_episodes
            yield "--n-eval-envs", theirs.n_eval_rollout_threads
        else:
            yield "--eval-freq", 0

    def _env_kwargs(self) -> Settings:
        theirs = self._theirs
        if self._family == "football":
            keys = ("num_agents", "representation", "rewards")
            kwargs = {key: getattr(theirs, key) for key in keys}
            if theirs.representation != "simple115v2":
                kwargs["channel_dimensions"] = [theirs.smm_width, theirs.smm_height]
            return kwargs
        kwargs = {"max_cycles": theirs.episode_length}
        if theirs.scenario_name == "simple_spread":
            kwargs["N"] = theirs.num_agents
            fits = theirs.num_landmarks == theirs.num_agents
        else:
            fits = (theirs.num_agents, theirs.num_landmarks) == (2, 3)
        if not fits:
            raise InputError(
                f"That is {theirs.num_agents} agents and {theirs.num_landmarks} landmarks. Here "
                "simple_spread has as many of each, and the other tasks have 2 and 3."
            )
        return kwargs

    def _settings(self) -> Settings:
        theirs = self._theirs
        settings: Settings = {"n_envs": theirs.n_rollout_threads, "n_steps": theirs.episode_length}
        if self._family == "football":
            settings |= {"action_masks": False, "best_by": "win_rate"}
            if theirs.use_stacked_frames:
                settings["frame_stack"] = _FOOTBALL_STACK
        is_shared = self._family == "mpe" or theirs.share_reward
        settings["share_reward"] = "all" if is_shared else False
        if not theirs.share_policy:
            settings["share_policy"] = False
        settings |= self._learning()
        network = self._transformer() if self._algo == "mat" else self._actor_critic()
        if network.get("gru_hidden_size"):
            is_naive = theirs.algorithm_name != "rmappo" and not theirs.use_recurrent_policy
            chunk_length = theirs.episode_length if is_naive else theirs.data_chunk_length
            settings["chunk_length"] = chunk_length
        if (theirs.opti_eps, theirs.weight_decay) != (FLAGS["opti_eps"].default, 0):
            decay = {"weight_decay": theirs.weight_decay} if theirs.weight_decay else {}
            network["optimizer_kwargs"] = {"eps": theirs.opti_eps, **decay}
        return settings | {"policy_kwargs": network}

    def _learning(self) -> Settings:
        theirs = self._theirs
        max_norm = theirs.max_grad_norm if theirs.use_max_grad_norm else _NO_LIMIT
        settings = {
            "learning_rate": self._rate(theirs.lr),
            "n_epochs": theirs.ppo_epoch,
            "clip_range": theirs.clip_param,
            "clip_range_vf": theirs.clip_param if theirs.use_clipped_value_loss else None,
            "ent_coef": theirs.entropy_coef,
            "vf_coef": theirs.value_loss_coef,
            "max_grad_norm": max_norm,
            "gamma": theirs.gamma,
            "gae_lambda": theirs.gae_lambda if theirs.use_gae else 1,
            "huber_delta": theirs.huber_delta if theirs.use_huber_loss else _NO_LIMIT,
            "normalize_values": theirs.use_valuenorm or theirs.use_popart,
        }
        if theirs.num_mini_batch > 1:
            settings["batch_size"] = math.ceil(self._rollout / theirs.num_mini_batch)
        if self._algo != "mat":  # which has one optimiser
            settings["critic_max_grad_norm"] = max_norm
            if theirs.critic_lr != theirs.lr:
                settings["critic_learning_rate"] = self._rate(theirs.critic_lr)
        return settings

    def _rate(self, rate: float) -> float | str:
        return f"lin_{rate}" if self._theirs.use_linear_lr_decay else rate

    def _actor_critic(self) -> Settings:
        theirs = self._theirs
        network = {
            "net_arch": [theirs.hidden_size] * (theirs.layer_N + 1),
            "activation_fn": "ReLU" if theirs.use_ReLU else "Tanh",
            "input_layer_norm": theirs.use_feature_normalization,
            "ortho_init": theirs.use_orthogonal,
        }
        is_recurrent = theirs.use_recurrent_policy or theirs.use_naive_recurrent_policy
        if theirs.algorithm_name in ("mappo", "rmappo"):
            is_recurrent = theirs.algorithm_name == "rmappo"
        return network | ({"gru_hidden_size": theirs.hidden_size} if is_recurrent else {})

    def _transformer(self) -> Settings:
        theirs = self._theirs
        return {"width": theirs.n_embd, "n_blocks": theirs.n_block, "n_heads": theirs.n_head}

    def _without_defaults(self, settings: Settings) -> Settings:
        """Check the settings, and leave out each that changes nothing.

        `share_reward` stays, as its default is the opposite of on-policy's.
        """

        def resolved(values: Settings) -> Settings:
            entry = Entry({"n_timesteps": self._theirs.num_env_steps, **values}, "Here", "")
            return resolve_quietly(self._algo, entry, {}).to_data()

        usual = resolved({})
        ours = resolved(settings)
        usual_network = usual["policy_kwargs"]
        usual_network["net_arch"] = usual_network.get("net_arch") or {
            "pi": [64] * 2,
            "vf": [64] * 2,
        }
        network = {
            key: value
            for key, value in settings["policy_kwargs"].items()
            if ours["policy_kwargs"][key] != usual_network[key]
        }
        changed = {
            key: value
            for key, value in settings.items()
            if ours[key] != usual[key] or key == "share_reward"
        }
        changed.pop("policy_kwargs", None)
        return changed | ({"policy_kwargs": network} if network else {})


def _family_of(given: Mapping[str, Any]) -> str:
    if "env_name" not in given:
        return "mpe" if given["scenario_name"].startswith("simple_") else "football"
    family = given["env_name"].lower()
    if family not in _DEFAULTS:
        raise InputError(
            f"Of on-policy's envs, MPE and Football are built in, and '{given['env_name']}' is not."
        )
    return str(family)


def _as_pairs(settings: Settings) -> list[str]:
    return [f"{key}:{_spelt(value)}" for key, value in settings.items()]


def _spelt(value: Any, is_inner: bool = False) -> str:
    """Write a value as `-params` reads it."""
    if isinstance(value, dict):
        return f"dict({','.join(f'{key}={_spelt(each, True)}' for key, each in value.items())})"
    if isinstance(value, list):
        return f"[{','.join(map(_spelt, value))}]"
    if isinstance(value, bool) and not is_inner:
        return str(value).lower()
    if isinstance(value, float) and float(f"{value:g}") == value:
        return f"{value:g}"
    return str(value)
