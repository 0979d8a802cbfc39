"""The import paths in the Zoo's settings files, and what each is in Touchline."""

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
_WRAPPERS = {
    **{
        f"stable_baselines3.common.atari_wrappers.{name}": f"touchline.envs.{name}"
        for name in _SB3_ATARI
    },
    **{
        f"rl_zoo3.wrappers.{theirs}": f"touchline.envs.{ours}"
        for theirs, ours in _ZOO_WRAPPERS.items()
    },
    "sb3_contrib.common.wrappers.TimeFeatureWrapper": "touchline.envs.TimeFeatureWrapper",
    "sb3_contrib.common.wrappers.time_feature.TimeFeatureWrapper": "touchline.envs.TimeFeatureWrapper",
    "gymnasium.wrappers.time_limit.TimeLimit": "gymnasium.wrappers.TimeLimit",
    "touchline.envs.atari.fused.AtariWrapper": ATARI_WRAPPER,
    "touchline.envs.families.atari.fused.AtariWrapper": ATARI_WRAPPER,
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
    return _WRAPPERS.get(path, path)


def our_callback(path: str) -> str:
    name = path.rpartition(".")[2]
    if path.partition(".")[0] not in SB3_PACKAGES:
        return path
    if name not in _CALLBACKS:
        nearest = _NEAREST_CALLBACKS.get(name, "a subclass of touchline.callbacks.Callback")
        raise ValueError(f"{path} is not supported. The nearest is {nearest}")
    return f"touchline.callbacks.{name}"
