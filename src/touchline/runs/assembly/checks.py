"""The checks of a run that need no running env. They import torch only to look for a GPU."""

from collections.abc import Sequence
from typing import Any

from touchline.algorithms import find_algorithm
from touchline.base.errors import InputError
from touchline.base.references import import_object, require_extra
from touchline.interop.minari.header import read_header
from touchline.models.competition.opponents import require_findable
from touchline.parts.settings import ReplaySettings
from touchline.runs.observers.callback_checks import gather_callbacks
from touchline.runs.ranks.checks import check_for_ranks
from touchline.runs.spec import RunSpec


def check_before_starting(spec: RunSpec, callbacks: Sequence[Any] = ()) -> None:
    """Refuse a run that could not start. Its callbacks are made for that, and then dropped."""
    check_spec(spec)
    if dataset := spec.settings.run.demonstrations:
        require_extra("minari", "minari", "h5py", needed_by="Reading demonstrations")
        read_header(dataset)
    gather_callbacks(spec.settings.run, callbacks, spec.algo)


def check_spec(spec: RunSpec) -> None:
    """Refuse a run whose envs, wrappers, encoder, tracker or device cannot be had."""
    check_for_ranks(spec)
    _check_demonstrations(spec)
    spec.training_recipe().factory()
    spec.workers(spec.settings.run.n_envs)
    if spec.eval_env is not None:
        _check_eval_env(spec)
    for player in spec.settings.run.players:
        require_findable(player)
    if spec.options.track:
        require_extra("wandb", "wandb")
    for encoder in spec.settings.own_encoders:
        import_object(encoder)
    if spec.options.device not in ("auto", "cpu"):
        from touchline.parts.hardware import choose_device

        choose_device(spec.options.device)


def _check_demonstrations(spec: RunSpec) -> None:
    """Leave the dataset itself alone, as a replay that resumes does without it."""
    run = spec.settings.run
    traits = find_algorithm(spec.algo).traits
    if not traits.offline:
        has_buffer = traits.replay and isinstance(spec.settings.algorithm, ReplaySettings)
        if run.demonstrations is not None and not has_buffer:
            raise InputError(
                f"{spec.label} cannot learn from demonstrations. They fill the replay buffer of "
                "dqn, sac, td3 and their like; or clone them with --algo bc, and go on from that "
                "model with `train --algo ppo -i`."
            )
        return
    if run.demonstrations is None:
        raise InputError(
            f"{spec.label} learns from a Minari dataset. Name one with --demonstrations, or "
            "demonstrations= in Python. `touchline record` writes one."
        )
    for key in ("n_envs", "training_wrapper", "training_time_limit", "monitor_kwargs"):
        if getattr(run, key) != type(run).model_fields[key].default:
            raise InputError(f"{spec.label} steps no env in training, so leave {key} out.")


def _check_eval_env(spec: RunSpec) -> None:
    if spec.settings.run.eval_freq <= 0:
        raise InputError(
            "eval_env is for the evaluations during training, which eval_freq turns off here. "
            "Set eval_freq above 0, or leave eval_env out."
        )
    try:
        spec.recipe(eval_env=True).factory()
    except InputError as error:
        raise InputError(f"eval_env: {error}") from error
