"""Steps a rank's envs until all ranks must meet, and then joins what they have seen."""

from collections.abc import Callable
from typing import Any, NamedTuple

from touchline.base.errors import RunError
from touchline.envs.format.step_format import Episode
from touchline.runs.loop import Loop
from touchline.runs.progress import Progress
from touchline.runs.ranks.agreement import Agreement
from touchline.runs.ranks.messages import as_data, exchange, plain_part

_MOST_STEPS_APART = 512  # of each env, so that the logs and a signal need not wait for long


class Meeting(NamedTuple):
    """What all ranks know alike after a meeting.

    Attributes:
        steps: those since the last meeting, with all ranks' episodes. The last is not concluded.
        signal: one that has asked any rank to stop.
        wants_checkpoint: by rank 0's clock.
    """

    steps: list[Progress]
    signal: int | None
    wants_checkpoint: bool


def collect_until_meeting(
    loop: Loop, with_infos: Callable[[Progress], Progress], is_due: Callable[[int], bool]
) -> list[Progress]:
    """Step the envs up to a round of learning, or to a step that `is_due`.

    The ranks do not wait for each other in between, as envs take uneven times.
    """
    steps = []
    while True:
        progress = with_infos(loop.collect())
        if progress.infos is not None:  # the next step may overwrite them
            progress.infos = list(map(plain_part, progress.infos))
        steps.append(progress)
        if loop.algorithm.ready or is_due(progress.steps) or len(steps) == _MOST_STEPS_APART:
            return steps


def meet(
    loop: Loop,
    agreement: Agreement,
    own_steps: list[Progress],
    signal: int | None,
    wants_checkpoint: bool,
) -> Meeting:
    """Exchange episodes and requests, and before a round of learning merge the normalisers."""
    ranks = loop.ranks
    is_ready = bool(loop.algorithm.ready)
    first_env = ranks.rank * loop.pool.n_envs
    messages = exchange(
        ranks,
        {
            "position": [loop.model.steps, is_ready],
            "signal": signal,
            "wants_checkpoint": wants_checkpoint,
            "episodes": [
                [index, as_data(step.episodes, first_env)]
                for index, step in enumerate(own_steps)
                if step.episodes
            ],
            "infos": [step.infos for step in own_steps if step.infos is not None],
            "news": agreement.news() if is_ready else None,
        },
    )
    _require_in_step(messages)
    if is_ready:
        agreement.merge([message["news"] for message in messages])

    steps = [Progress(step.steps, []) for step in own_steps]
    for message in messages:
        for index, episodes in message["episodes"]:
            steps[index].episodes += [Episode(**episode) for episode in episodes]
        for step, infos in zip(steps, message["infos"], strict=False):
            step.infos = [*(step.infos or ()), *infos]
    signal = next((each["signal"] for each in messages if each["signal"] is not None), None)
    return Meeting(steps, signal, messages[0]["wants_checkpoint"])


def _require_in_step(messages: list[dict[str, Any]]) -> None:
    for rank, message in enumerate(messages):
        if message["position"] != messages[0]["position"]:
            steps = min(message["position"][0], messages[0]["position"][0])
            raise RunError(
                f"At step {steps:,}, only one of ranks 0 and {rank} is ready to learn. On several "
                "ranks, an algorithm's `ready` may count steps, but not episodes or rewards."
            )
