"""Every flag of on-policy's football and MPE scripts, beside what does its job here.

Names and defaults are those of its `config.py`, `train_football.py` and `train_mpe.py`.
`docs/on-policy.md` shows this table, and a test holds the two together.
"""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Flag:
    """One of on-policy's flags.

    Attributes:
        name: without its dashes.
        default: a bool for a switch. One that is True is inverted: passing it turns it off.
        ours: what to type here, with `X` for the flag's value. Empty if there is nothing.
        note: what else to know, or why there is nothing.
        is_carried: whether `ours` goes into a command that trains.
    """

    name: str
    default: Any
    ours: str = ""
    note: str = ""
    is_carried: bool = True

    @property
    def is_switch(self) -> bool:
        """Whether it takes no value."""
        return isinstance(self.default, bool)

    @property
    def is_inverted(self) -> bool:
        """Whether passing it turns off what it names."""
        return self.default is True


def _aside(name: str, default: Any, ours: str, note: str) -> Flag:
    return Flag(name, default, ours, note, is_carried=False)


def _lacking(name: str, default: Any, reason: str) -> Flag:
    return _aside(name, default, "", reason)


def _network(entry: str) -> str:
    return f"-params 'policy_kwargs:dict({entry})'"


_FILM = "touchline video RUN --output"
_AFTERWARDS = "Filming is a command of its own"
_FOR_HATRPO = "It is for hatrpo, which Touchline lacks"
_FOR_MAT_DEC = "It is for mat_dec, which Touchline lacks"
_FOR_SMAC = "There only StarCraft reads it"
_ABSENT_AGENTS = "Absent agents never count in a policy loss, or in a value of their own"
_IDLE = "It does nothing there"

_RUN = (
    Flag("algorithm_name", "mappo", "--algo X", "All but hatrpo and mat_dec are here"),
    Flag("experiment_name", "check", "--name X"),
    Flag("seed", 1, "--seed X", "Equal seeds do not give equal episodes in the two programs"),
    Flag("cuda", True, "--device cpu"),
    _lacking("cuda_deterministic", True, "cuDNN is always told to choose kernels that repeat"),
    Flag("n_training_threads", 1, "--num-threads X"),
    Flag("n_rollout_threads", 32, "-params n_envs:X", "The envs share at most a process a core"),
    Flag("num_env_steps", 10_000_000, "-n X"),
    Flag("episode_length", 200, "-params n_steps:X", "In MPE it also sets the env's max_cycles"),
    Flag("save_interval", 1, "--save-freq X", "Ours counts steps, as theirs does only in football"),
    Flag("log_interval", 5, "--log-interval X", "Ours counts rollouts, as theirs does only in MPE"),
    _aside("model_dir", "", "-i RUN", "It takes a run of Touchline's, and cannot read actor.pt"),
    _lacking("use_wandb", True, "W&B is off here unless you pass --track"),
    _aside("user_name", "marl", "--track --wandb-entity X", "W&B is off here without --track"),
    _aside("wandb_name", "", "--track --wandb-entity X", "The scripts pass it, and it is not read"),
)
_ENV = (
    Flag("env_name", "StarCraft2", "--env FAMILY/SCENARIO", "FAMILY is mpe or football"),
    Flag("scenario_name", "", "--env FAMILY/X", "FAMILY is mpe or football"),
    Flag("num_agents", 3, "--env-kwargs num_agents:X", "In simple_spread it is N:X"),
    Flag("num_landmarks", 3, "--env-kwargs N:X", "simple_spread has as many landmarks as agents"),
    Flag("representation", "simple115v2", "--env-kwargs representation:X"),
    Flag("rewards", "scoring", "--env-kwargs rewards:X"),
    Flag("smm_width", 96, "--env-kwargs 'channel_dimensions:[X,HEIGHT]'"),
    Flag("smm_height", 72, "--env-kwargs 'channel_dimensions:[WIDTH,X]'"),
    Flag(
        "share_reward", True, "-params share_reward:false", "Shared, ours is the mean, not the sum"
    ),
    Flag("use_stacked_frames", False, "-params frame_stack:4", "There MPE does not read it"),
    _aside("stacked_frames", 1, "-params frame_stack:X", _FOR_SMAC),
    _aside("use_obs_instead_of_state", False, "-params critic_input:observations", _FOR_SMAC),
    _lacking("remove_redundancy", False, _IDLE),
    _lacking("zero_feature", False, _IDLE),
    _lacking("train_maps", [], _FOR_SMAC),
    _lacking("eval_maps", [], _FOR_SMAC),
)
_NETWORK = (
    Flag("share_policy", True, "-params share_policy:false"),
    Flag("use_centralized_V", True, "--algo ippo"),
    Flag("hidden_size", 64, _network("net_arch=[X,X]"), "With a GRU, also gru_hidden_size=X"),
    Flag("layer_N", 1, _network("net_arch=[64,...]"), "List X + 1 widths"),
    Flag("use_ReLU", True, _network("activation_fn=Tanh")),
    Flag("use_feature_normalization", True, _network("input_layer_norm=False")),
    Flag(
        "use_orthogonal",
        True,
        _network("ortho_init=False"),
        "The first weights are then torch's usual ones, and not Xavier's",
    ),
    _lacking("gain", 0.01, "The action layer's gain is always 0.01"),
    Flag(
        "use_recurrent_policy",
        True,
        "--algo mappo",
        "There too, the names mappo and rmappo override it. For ippo and happo, it leaves out "
        "gru_hidden_size",
    ),
    Flag(
        "use_naive_recurrent_policy",
        False,
        "-params chunk_length:N_STEPS",
        "There it counts only in ippo and happo, beside --use_recurrent_policy",
    ),
    _lacking("recurrent_N", 1, "The GRU has one layer"),
    Flag("data_chunk_length", 10, "-params chunk_length:X"),
    Flag("n_block", 1, _network("n_blocks=X"), "For mat"),
    Flag("n_embd", 64, _network("width=X"), "For mat"),
    Flag("n_head", 1, _network("n_heads=X"), "For mat"),
    _lacking("encode_state", False, "mat reads no state. There the state is replaced by zeros"),
    _lacking("dec_actor", False, _FOR_MAT_DEC),
    _lacking("share_actor", False, _FOR_MAT_DEC),
)
_LEARNING = (
    Flag("lr", 5e-4, "-params learning_rate:X"),
    Flag("critic_lr", 5e-4, "-params critic_learning_rate:X", "Unset, ours follows learning_rate"),
    Flag("use_linear_lr_decay", False, "-params learning_rate:lin_RATE"),
    Flag("opti_eps", 1e-5, _network("optimizer_kwargs=dict(eps=X)")),
    Flag("weight_decay", 0.0, _network("optimizer_kwargs=dict(eps=1e-05,weight_decay=X)")),
    Flag("ppo_epoch", 15, "-params n_epochs:X"),
    Flag("num_mini_batch", 1, "-params batch_size:STEPS", "STEPS is n_envs * n_steps / X"),
    Flag("clip_param", 0.2, "-params clip_range:X clip_range_vf:X"),
    Flag("use_clipped_value_loss", True, "-params clip_range_vf:None"),
    Flag("entropy_coef", 0.01, "-params ent_coef:X"),
    Flag("value_loss_coef", 1.0, "-params vf_coef:X"),
    Flag("max_grad_norm", 10.0, "-params max_grad_norm:X critic_max_grad_norm:X"),
    Flag("use_max_grad_norm", True, "-params max_grad_norm:1e+09 critic_max_grad_norm:1e+09"),
    Flag("gamma", 0.99, "-params gamma:X"),
    Flag("gae_lambda", 0.95, "-params gae_lambda:X"),
    Flag("use_gae", True, "-params gae_lambda:1"),
    Flag("huber_delta", 10.0, "-params huber_delta:X"),
    Flag("use_huber_loss", True, "-params huber_delta:1e+09", "That is half the squared error"),
    Flag("use_valuenorm", True, "-params normalize_values:false"),
    _lacking(
        "use_popart",
        False,
        "normalize_values, which is on, keeps the same statistics but does not rescale the critic",
    ),
    _lacking("use_proper_time_limits", False, "Time limits are always bootstrapped"),
    _lacking("use_value_active_masks", True, _ABSENT_AGENTS),
    _lacking("use_policy_active_masks", True, _ABSENT_AGENTS),
    _lacking("kl_threshold", 0.01, _FOR_HATRPO),
    _lacking("ls_step", 10, _FOR_HATRPO),
    _lacking("accept_ratio", 0.5, _FOR_HATRPO),
)
_WATCHING = (
    Flag("use_eval", False, "--eval-freq STEPS", "Runs are evaluated here, unless STEPS is 0"),
    Flag(
        "eval_interval", 25, "--eval-freq X", "Ours counts steps, as theirs does only in football"
    ),
    Flag("eval_episodes", 32, "--eval-episodes X"),
    Flag("n_eval_rollout_threads", 1, "--n-eval-envs X"),
    _aside(
        "eval_deterministic",
        True,
        "touchline eval RUN --stochastic",
        "Evaluations during training take the likeliest actions",
    ),
    _aside("use_render", False, "touchline enjoy RUN", "Watching is a command of its own"),
    _aside("save_gifs", False, f"{_FILM} FILE.gif", _AFTERWARDS),
    _aside("save_videos", False, f"{_FILM} FILE.mp4", _AFTERWARDS),
    _aside("video_dir", "", f"{_FILM} X/FILE.mp4", _AFTERWARDS),
    _aside("render_episodes", 5, f"{_FILM} FILE.mp4 --episodes X", _AFTERWARDS),
    _lacking("n_render_rollout_threads", 1, "One env is filmed"),
    _lacking("ifi", 0.1, "A video has the env's own frame rate"),
)

SECTIONS = {
    "The run": _RUN,
    "The env": _ENV,
    "The networks": _NETWORK,
    "Learning": _LEARNING,
    "Evaluation and videos": _WATCHING,
}
FLAGS = {flag.name: flag for section in SECTIONS.values() for flag in section}
