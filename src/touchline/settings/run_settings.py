"""The settings of a run that belong to no algorithm and no network."""

from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    BeforeValidator,
    ValidationInfo,
    field_validator,
    model_validator,
)

from touchline.base.errors import did_you_mean
from touchline.base.fields import Arguments, Count, Integer, Settings, option, setting
from touchline.envs.wrappers.entries import Wrappers
from touchline.settings.datasets import Dataset
from touchline.settings.named_objects import CallbackEntries, WrapperEntries, as_list
from touchline.settings.players import OpponentsSetting, SelfPlaySetting
from touchline.settings.teams import TeamsSetting

SETTINGS_WITH_FLAGS = (
    "n_timesteps",
    "env_kwargs",
    "eval_env_kwargs",
    "eval_freq",
    "eval_episodes",
    "n_eval_envs",
    "demonstrations",
)
"""The settings that have a flag of their own. For these, None means that it was left out."""

_BUILT_IN_CURVES = (
    "ep_len_mean",
    "ep_rew_mean",
    "exploration_rate",
    "mean_ep_length",
    "mean_reward",
    "success_rate",
    "win_rate",
)
_SCORES_OF_A_SIDE = ("mean_reward", "win_rate")
_MONITOR_COLUMNS = ("r", "l", "t")


def _read_info_keys(keys: tuple[str, ...]) -> tuple[str, ...]:
    """Return the keys, each once. Refuse any that would overwrite a built-in curve or column."""
    advice = "Rename it in the env's info"
    for key in keys:
        if not key or not key.isprintable() or key != key.strip():
            raise ValueError(f"{key!r} cannot name a curve")
        if key.partition("/")[0] in _BUILT_IN_CURVES:
            raise ValueError(f"'{key}' is the name of a built-in curve. {advice}")
        if key in _MONITOR_COLUMNS:
            raise ValueError(f"'{key}' is a column of the monitor files. {advice}")
    return tuple(dict.fromkeys(keys))


_InfoKeys = Annotated[tuple[str, ...], BeforeValidator(as_list), AfterValidator(_read_info_keys)]


class MonitorKwargs(Settings):
    """The options of the monitor files."""

    info_keywords: tuple[str, ...] = setting(
        (), "entries of an episode's last info that get a column in the monitor files"
    )


class RunSettings(Settings):
    """The settings that every algorithm has: the run's length, its envs and its evaluation."""

    n_timesteps: Count = option(
        ...,
        "steps, summed over envs. A run ends with the first update that reaches it",
        short="-n",
    )
    n_envs: Count = setting(1, "envs stepped together")
    demonstrations: Dataset = option(
        None,
        "a local Minari dataset, by path or id, which `bc` clones, or which fills a replay buffer",
        metavar="DATASET",
    )
    env_wrapper: WrapperEntries = setting(
        [],
        "a wrapper class or function by import path, or a list of paths and `{path: arguments}`, "
        "innermost first",
    )
    training_wrapper: WrapperEntries = setting(
        [], "like `env_wrapper` and outside it, but never in evaluation or in the model"
    )
    env_kwargs: Arguments = setting({}, "arguments for the env, in evaluation too. Plain data only")
    eval_env_kwargs: Arguments | None = setting(
        None, "replaces `env_kwargs` in training's evaluations, but not in `touchline eval`"
    )
    callback: CallbackEntries = setting([], "callbacks, named as wrappers are")
    log_info: _InfoKeys = setting(
        (), "keys of numbers in an episode's last info, logged as `rollout/KEY` and `eval/KEY`"
    )
    monitor_kwargs: MonitorKwargs | None = setting(None, "options for the monitor files")
    action_masks: bool = setting(True, "use the env's action masks, if it has any")
    teams: TeamsSetting = setting(
        {}, "the sides, each with its roles or agents. Unset, each role is a side"
    )
    per_team: dict[str, dict[str, Any]] = setting(
        {}, "by side, another `algo` or other settings of the algorithm and the policy"
    )
    opponents: OpponentsSetting = setting(
        {},
        "by side, a player that does not learn: `random`, `builtin`, a run or a model, or "
        "`module:function`",
    )
    self_play: SelfPlaySetting = setting(
        None, "play against the latest version and a pool of past ones: true, or its options"
    )
    training_time_limit: Count | None = setting(
        None, "truncate training episodes at this many steps. Evaluation plays them out"
    )
    eval_freq: Integer = setting(25_000, "steps between evaluations; 0 for none")
    eval_episodes: Count = setting(5, "episodes in an evaluation")
    n_eval_envs: Count = setting(1, "envs that play an evaluation")
    best_by: str = setting(
        "mean_reward",
        "the score by which the best model is chosen, and which `tune` raises: `mean_reward` or "
        "`win_rate`, either with `/SIDE` after it, `success_rate`, or a key of `log_info`. With "
        "`self_play` the default is `rating`",
    )
    precision: Literal["fp32", "bf16", "auto"] = setting(
        "fp32",
        "the arithmetic of built-in CNNs in training. `auto` is bf16 where the hardware has it. "
        "Models are always fp32",
    )
    stats_window_size: Count = setting(100, "training episodes in the logged means")

    @model_validator(mode="before")
    @classmethod
    def _rate_self_play(cls, values: Any) -> Any:
        """The mean reward of a game against oneself says nothing."""
        has_self_play = isinstance(values, dict) and values.get("self_play") not in (None, False)
        return {"best_by": "rating"} | values if has_self_play else values

    @field_validator("self_play")
    @classmethod
    def _play_every_side(cls, options: Any, info: ValidationInfo) -> Any:
        if options is not None and info.data.get("opponents"):
            raise ValueError(
                "it plays every side, so leave opponents out. To be rated against a fixed player, "
                "give it as the option anchor"
            )
        return options

    @field_validator("best_by")
    @classmethod
    def _name_a_score(cls, name: str, info: ValidationInfo) -> str:
        """Whether the env has such a side is checked once it has been made."""
        known = [*_SCORES_OF_A_SIDE, "success_rate", *info.data.get("log_info", ())]
        if info.data.get("self_play", True) is not None:  # it is absent if it has a fault
            known.append("rating")
        kind, _, side = name.partition("/")
        if name in known or (kind in _SCORES_OF_A_SIDE and side):
            return name
        raise ValueError(
            "expected mean_reward, win_rate, mean_reward/SIDE, win_rate/SIDE, success_rate or a "
            f"key of log_info.{did_you_mean(name.removeprefix('eval/'), known)}"
        )

    @property
    def has_contest(self) -> bool:
        """Whether some agents have other players than the learners."""
        return bool(self.opponents) or self.self_play is not None

    @property
    def players(self) -> list[str]:
        """The names of the opponents, or that of self-play's anchor."""
        return [self.self_play.anchor] if self.self_play else list(self.opponents.values())

    @property
    def wrappers(self) -> Wrappers:
        """The path and arguments of each `env_wrapper`, innermost first."""
        return tuple(pair for entry in self.env_wrapper for pair in entry.items())

    @property
    def training_wrappers(self) -> Wrappers:
        """The path and arguments of each `training_wrapper`, innermost first."""
        return tuple(pair for entry in self.training_wrapper for pair in entry.items())

    @property
    def info_keys(self) -> tuple[str, ...]:
        """The entries of an info that get a column in the monitor files."""
        return self.monitor_kwargs.info_keywords if self.monitor_kwargs else ()
