"""The number by which a report scores runs, such as `eval/mean_reward` or `rollout/profit`."""

from collections.abc import Sequence
from typing import NamedTuple

from touchline.base.errors import InputError, did_you_mean
from touchline.studies.report.curves import RECENT_EPISODES
from touchline.studies.report.records import Record

REWARD = "mean_reward"
_SOURCES = ("eval", "rollout")
_IN_WORDS = {"win_rate": "win rate", "success_rate": "success rate", REWARD: "reward"}
# The curves in TensorBoard have the Zoo's name for the training reward.
_REWARD_IN_TENSORBOARD = "rollout/ep_rew_mean"


class Metric(NamedTuple):
    """A run's score by `name`, in its last evaluation (`eval`) or training episodes (`rollout`)."""

    source: str
    name: str

    @property
    def column(self) -> str:
        """The metric as tables and `--metric` spell it."""
        return f"{self.source}/{self.name}"

    @property
    def heading(self) -> str:
        """The metric as the page's table calls it."""
        return {REWARD: "Mean reward", "win_rate": "Win rate"}.get(self.name, self.column)

    @property
    def basis(self) -> str:
        """What a run's score is, in words."""
        if self.name == REWARD:
            last = "evaluation" if self.source == "eval" else f"{RECENT_EPISODES} training episodes"
            return f"the mean reward of its last {last}"
        last = "evaluation" if self.source == "eval" else "training episodes"
        return f"the {in_words(self.name)} of its last {last}"

    def of(self, run: Record) -> float | None:
        """Return the run's score, if it has one."""
        if self.name != REWARD:
            return run.info.get(self.column)
        return run.last_evaluation if self.source == "eval" else run.recent_reward


def choose_metric(text: str, runs: Sequence[Record]) -> Metric:
    """Read `--metric` for the runs on one env, which must all be scored in one way.

    A bare name means the evaluation's score, unless some run has it from training alone.
    """
    if f"{text}/".startswith(f"{_REWARD_IN_TENSORBOARD}/"):
        text = f"rollout/{REWARD}{text.removeprefix(_REWARD_IN_TENSORBOARD)}"
    source, _, name = text.partition("/")
    if name and source in _SOURCES:
        return Metric(source, name)
    evaluated = Metric("eval", text)
    trained = Metric("rollout", text)
    if any(evaluated.of(run) is None and trained.of(run) is not None for run in runs):
        return trained
    return evaluated


def require_metric(text: str, runs: Sequence[Record]) -> None:
    """Refuse a metric that no run has, and say which there are."""
    metric = choose_metric(text, runs)
    if any(metric.of(run) is not None for run in runs):
        return
    rewards = [Metric(source, REWARD) for source in _SOURCES]
    columns = [each.column for each in rewards if any(each.of(run) is not None for run in runs)]
    columns += dict.fromkeys(column for run in runs for column in run.info)
    raise InputError(
        f"No run has the metric '{text}'. They have: {', '.join(columns) or 'none'}."
        f"{did_you_mean(metric.column, columns)} A number in an env's info is kept by `log_info`."
    )


def in_words(name: str) -> str:
    """Spell out a score's name, as in "win rate of red". A key of `log_info` stays as it is."""
    kind, _, side = name.partition("/")
    if kind not in _IN_WORDS:
        return name
    return f"{_IN_WORDS[kind]} of {side}" if side else _IN_WORDS[kind]


def is_rate(column: str) -> bool:
    """Tell whether a curve or a column, such as `eval/win_rate/red`, is a share of episodes."""
    name = column.partition("/")[2]
    return name.partition("/")[0] in ("win_rate", "success_rate")
