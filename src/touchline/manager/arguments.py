"""Sorts a caller's keyword arguments into options, settings and objects."""

import os
from typing import TYPE_CHECKING, Any

from touchline.base.errors import InputError, did_you_mean
from touchline.manager.run import Run
from touchline.runs.options import RunOptions, SettingsSource
from touchline.settings.named_objects import as_list
from touchline.settings.resolve import setting_names
from touchline.settings.run_settings import SETTINGS_WITH_FLAGS
from touchline.settings.zoo import sb3_habits
from touchline.studies.options import TuningOptions

if TYPE_CHECKING:
    from touchline.models.model import Model


def options_and_settings(
    algo: str, arguments: dict[str, Any]
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Sort keyword arguments into options and settings.

    None leaves an option at its default, but is a value for a setting such as `target_kl`.
    """
    option_keys = [*RunOptions.model_fields, *TuningOptions.model_fields]
    setting_keys = setting_names(algo)
    all_keys = [*SettingsSource.model_fields, "callbacks", "eval_env", *option_keys, *setting_keys]
    options = {}
    settings = {}
    for key, value in arguments.items():
        if key in option_keys:
            options[key] = value
        elif key in setting_keys:
            if value is not None or key not in SETTINGS_WITH_FLAGS:
                settings[key] = value
        elif advice := sb3_habits.advice_on(key):
            if value is not None:
                raise InputError(f"There is no option or setting '{key}'.{advice}")
        elif hint := did_you_mean(key, all_keys):
            raise InputError(f"There is no option or setting '{key}'.{hint}")
        elif value is not None:
            settings[key] = value  # to be judged with the rest
    return without_none(options), settings


def without_none(options: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in options.items() if value is not None}


def take_trained_model(options: dict[str, Any]) -> "Model | None":
    """Remove `trained_agent` from the options and return it, if it is a model and not a path."""
    if isinstance(options.get("trained_agent"), Run):
        options["trained_agent"] = options["trained_agent"].path
    if isinstance(options.get("trained_agent"), str | os.PathLike | None):
        return None
    from touchline.models.model import Model

    return options.pop("trained_agent") if isinstance(options["trained_agent"], Model) else None


def take_callback_objects(settings: dict[str, Any]) -> list[Any]:
    """Remove the objects from the setting `callback`, where SB3 takes them, and return them."""
    given = as_list(settings.get("callback"))
    named = [callback for callback in given if sb3_habits.is_named(callback)]
    objects = [callback for callback in given if not sb3_habits.is_named(callback)]
    if objects:
        del settings["callback"]
        if named:
            settings["callback"] = named
    return objects


def checked_callbacks(callbacks: list[Any]) -> list[Any]:
    for callback in callbacks:
        sb3_habits.check_callback_object(callback)
    return callbacks
