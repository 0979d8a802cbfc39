"""The import paths in the Zoo's settings files, and what each is in Touchline."""

from touchline.envs.wrappers.paths import public_path

ATARI_WRAPPER = "touchline.envs.AtariWrapper"
SB3_PACKAGES = ("stable_baselines3", "sb3_contrib", "rl_zoo3")

_SB3_ATARI = (
    "AtariWrapper",
    "ClipRewardEnv",
    "EpisodicLifeEnv",
    "FireResetEnv",
    "MaxAndSkipEnv",
    "NoopResetEnv",
    "WarpFrame",
)
_ZOO_WRAPPERS = {
    "FrameSkip": "FrameSkip",
    "HistoryWrapper": "HistoryWrapper",
    "HistoryWrapperObsDict": "HistoryWrapper",
    "MaskVelocityWrapper": "MaskVelocityWrapper",
    "TimeFeatureWrapper": "TimeFeatureWrapper",
    "YAMLCompatResizeObservation": "ResizeObservation",
}
_TIME_FEATURE = "touchline.envs.TimeFeatureWrapper"
_OTHER_WRAPPERS = {
    "sb3_contrib.common.wrappers.TimeFeatureWrapper": _TIME_FEATURE,
    "sb3_contrib.common.wrappers.time_feature.TimeFeatureWrapper": _TIME_FEATURE,
    "gymnasium.wrappers.time_limit.TimeLimit": "gymnasium.wrappers.TimeLimit",
}
_CALLBACKS = (
    "CheckpointCallback",
    "StopTrainingOnMaxEpisodes",
    "StopTrainingOnNoModelImprovement",
    "StopTrainingOnRewardThreshold",
)
_NEAREST_CALLBACKS = {
    "EvalCallback": "the setting eval_freq",
    "LogEveryNTimesteps": "--log-interval",
    "ProgressBarCallback": "--progress",
    "RawStatisticsCallback": "the monitor files, which hold every episode",
    "SaveVecNormalizeCallback": "--save-freq, as every model holds its own normalisation",
}


def our_wrapper(path: str) -> str:
    """Return the path under which Touchline stores a wrapper."""
    module, _, name = path.rpartition(".")
    if module == "stable_baselines3.common.atari_wrappers" and name in _SB3_ATARI:
        return f"touchline.envs.{name}"
    if module == "rl_zoo3.wrappers" and name in _ZOO_WRAPPERS:
        return f"touchline.envs.{_ZOO_WRAPPERS[name]}"
    return _OTHER_WRAPPERS.get(path) or public_path(path)


def our_callback(path: str) -> str:
    """Return the path of a callback. One of SB3's that Touchline lacks raises a ValueError."""
    name = path.rpartition(".")[2]
    if path.partition(".")[0] not in SB3_PACKAGES:
        return path
    if name not in _CALLBACKS:
        nearest = _NEAREST_CALLBACKS.get(name, "a subclass of touchline.callbacks.Callback")
        raise ValueError(f"{path} is not supported. The nearest is {nearest}")
    return f"touchline.callbacks.{name}"
