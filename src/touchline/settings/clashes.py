"""Settings that are each valid, but not together or not under this algorithm's name."""

from collections.abc import Iterator
from typing import Any

from touchline.algorithms import find_algorithm
from touchline.algorithms.a2c import A2CSettings, with_rms_prop
from touchline.algorithms.sac import SACSettings, TQCSettings
from touchline.base.fields import Settings
from touchline.learning.actor_critic import ActorCriticSettings, LstmKwargs, LstmSettings
from touchline.learning.exploration import NoiseSettings
from touchline.learning.replay.hindsight import HindsightSettings
from touchline.learning.replay.settings import PrioritySettings, ReplaySettings
from touchline.settings.faults import Fault
from touchline.settings.run_settings import RunSettings


def clashes(algo: str, run: RunSettings, policy: Any, algorithm: Settings) -> Iterator[Fault]:
    yield from _broken_promises(algo, policy, algorithm)
    if isinstance(policy, ActorCriticSettings):
        yield from (
            (("policy_kwargs", key), message) for key, message in _in_the_network(policy, algorithm)
        )
    if isinstance(algorithm, A2CSettings):
        network = with_rms_prop(policy, algorithm).policy_kwargs
        if (network.optimizer_kwargs or {}).get("eps") != algorithm.rms_prop_eps:
            yield from _unused(
                algorithm, ["rms_prop_eps"], "use_rms_prop: true, or beside an optimizer_class"
            )
    if isinstance(algorithm, NoiseSettings) and (algorithm.noise_type is None) != (
        algorithm.noise_std is None
    ):
        key = "noise_std" if algorithm.noise_type is None else "noise_type"
        yield (key,), "noise_type and noise_std go together: set both or neither"
    if isinstance(algorithm, ReplaySettings):
        if isinstance(algorithm.train_freq, tuple) and run.n_envs > 1:
            yield ("train_freq",), "it can count episodes only with n_envs: 1"
        if algorithm.replay_buffer_class is None:
            options, needed = (
                algorithm.replay_buffer_kwargs or HindsightSettings(),
                "replay_buffer_class: HerReplayBuffer",
            )
            yield from _unused(
                options, list(HindsightSettings.model_fields), needed, "replay_buffer_kwargs"
            )
        elif algorithm.n_steps > 1:
            yield ("n_steps",), "hindsight replay works on single steps, so it must be 1"
    if isinstance(algorithm, PrioritySettings) and not algorithm.prioritized_replay:
        yield from _unused(
            algorithm, list(PrioritySettings.model_fields), "prioritized_replay: true"
        )
    if isinstance(algorithm, SACSettings) and not isinstance(algorithm.ent_coef, str):
        yield from _unused(algorithm, ["target_entropy"], "ent_coef: auto")
    if (
        isinstance(algorithm, TQCSettings)
        and algorithm.top_quantiles_to_drop_per_net >= policy.policy_kwargs.n_quantiles
    ):
        yield ("top_quantiles_to_drop_per_net",), "it must be less than n_quantiles"


def idle_settings(policy: Any, algorithm: Settings) -> Iterator[Fault]:
    """Those that have no effect, and yet are accepted, as the Zoo's own files have such."""
    network = policy.policy_kwargs
    if not getattr(policy, "use_sde", True):
        only_for_sde = [
            "full_std",
            "use_expln",
            "clip_mean",
            *["log_std_init"] * isinstance(algorithm, SACSettings),
        ]
        yield from _unused(network, only_for_sde, "use_sde: true", "policy_kwargs")
        yield from _unused(algorithm, ["sde_sample_freq", "use_sde_at_warmup"], "use_sde: true")
    if isinstance(policy, ActorCriticSettings) and not (
        isinstance(policy, LstmSettings) or network.gru_hidden_size
    ):
        yield from _unused(algorithm, ["chunk_length"], "a GRU or an LSTM")
    turns_off_rms_prop = isinstance(algorithm, A2CSettings) and not algorithm.use_rms_prop
    if turns_off_rms_prop and network.optimizer_class.startswith("RMSprop"):
        yield ("use_rms_prop",), "it has no effect, as policy_kwargs names an optimizer_class"


def _unused(settings: Settings, keys: list[str], needed: str, *place: str) -> Iterator[Fault]:
    fields = type(settings).model_fields
    for key in keys:
        if key in fields and getattr(settings, key) != fields[key].default:
            yield (*place, key), f"it has no effect without {needed}"


def _in_the_network(policy: ActorCriticSettings, algorithm: Settings) -> Iterator[tuple[str, str]]:
    network = policy.policy_kwargs
    if network.squash_output and not policy.use_sde:
        yield "squash_output", "it needs use_sde: true"
    if isinstance(network, LstmKwargs):
        if network.gru_hidden_size:
            yield "gru_hidden_size", "ppo_lstm has an LSTM. For a GRU, use --algo ppo"
        if network.shared_lstm and (
            network.enable_critic_lstm or not network.share_features_extractor
        ):
            yield "shared_lstm", "it needs enable_critic_lstm=False, and a shared encoder"
        if network.shared_lstm and policy.critic_input != "own":
            yield "shared_lstm", "a central critic cannot share the actor's LSTM"
    names_its_optimiser = "optimizer_class" in network.model_fields_set
    if (
        isinstance(algorithm, A2CSettings)
        and algorithm.use_rms_prop
        and not names_its_optimiser
        and network.optimizer_kwargs
    ):
        yield (
            "optimizer_kwargs",
            "use_rms_prop would replace them. Name an optimizer_class beside them",
        )


def _broken_promises(algo: str, policy: Any, algorithm: Any) -> Iterator[Fault]:
    """A run is filed and reported under its algorithm's name, so the settings must not turn it into another."""
    variant = find_algorithm(algo)
    if isinstance(policy, ActorCriticSettings):
        is_recurrent = policy.policy_kwargs.gru_hidden_size is not None
        if variant.central not in (None, policy.critic_input != "own"):
            yield (
                ("critic_input",),
                f"that would not be {algo}. Use --algo {'ippo' if variant.central else 'mappo'}",
            )
        if variant.recurrent not in (None, is_recurrent):
            other = "rmappo" if is_recurrent else "mappo"
            yield (
                ("policy_kwargs", "gru_hidden_size"),
                f"that would not be {algo}. Use --algo {other}",
            )
    if algo == "ddpg":
        for key in ("policy_delay", "target_policy_noise"):
            if getattr(algorithm, key) != variant.defaults[key]:
                yield (key,), "that would not be ddpg. Use --algo td3"
