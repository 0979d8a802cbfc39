"""Settings that are each valid, but not together or not under this algorithm's name."""

from collections.abc import Iterator
from typing import Any

from touchline.algorithms import find_algorithm
from touchline.algorithms.sac import SACSettings, TQCSettings
from touchline.learning.actor_critic import ActorCriticSettings
from touchline.learning.fields import Settings
from touchline.learning.replay.settings import PrioritySettings, ReplaySettings
from touchline.settings.faults import Fault
from touchline.settings.run_settings import RunSettings


def clashes(algo: str, run: RunSettings, policy: Any, algorithm: Settings) -> Iterator[Fault]:
    yield from _broken_promises(algo, policy, algorithm)
    if isinstance(algorithm, ReplaySettings):
        if isinstance(algorithm.train_freq, tuple) and run.n_envs > 1:
            yield ("train_freq",), "it can count episodes only with n_envs: 1"
        if algorithm.replay_buffer_class is None:
            yield from _unused(algorithm, ["replay_buffer_kwargs"], "replay_buffer_class: HerReplayBuffer")
        elif algorithm.n_steps > 1:
            yield ("n_steps",), "hindsight replay works on single steps, so it must be 1"
    if isinstance(algorithm, PrioritySettings) and not algorithm.prioritized_replay:
        yield from _unused(algorithm, list(PrioritySettings.model_fields), "prioritized_replay: true")
    if isinstance(algorithm, SACSettings) and not isinstance(algorithm.ent_coef, str):
        yield from _unused(algorithm, ["target_entropy"], "ent_coef: auto")
    if (
        isinstance(algorithm, TQCSettings)
        and algorithm.top_quantiles_to_drop_per_net >= policy.policy_kwargs.n_quantiles
    ):
        yield ("top_quantiles_to_drop_per_net",), "it must be less than n_quantiles"


def _unused(settings: Settings, keys: list[str], needed: str) -> Iterator[Fault]:
    for key in keys:
        if getattr(settings, key) != type(settings).model_fields[key].default:
            yield (key,), f"it has no effect without {needed}"


def _broken_promises(algo: str, policy: Any, algorithm: Any) -> Iterator[Fault]:
    """A run is filed and reported under its algorithm's name, so the settings must not turn it into another."""
    variant = find_algorithm(algo)
    if isinstance(policy, ActorCriticSettings):
        is_recurrent = policy.policy_kwargs.gru_hidden_size is not None
        if variant.central not in (None, policy.critic_input != "own"):
            yield ("critic_input",), f"that would not be {algo}. Use --algo {'ippo' if variant.central else 'mappo'}"
        if variant.recurrent not in (None, is_recurrent):
            other = "rmappo" if is_recurrent else "mappo"
            yield ("policy_kwargs", "gru_hidden_size"), f"that would not be {algo}. Use --algo {other}"
    if algo == "ddpg":
        for key in ("policy_delay", "target_policy_noise"):
            if getattr(algorithm, key) != variant.defaults[key]:
                yield (key,), "that would not be ddpg. Use --algo td3"
