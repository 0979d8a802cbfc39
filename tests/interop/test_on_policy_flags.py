"""The flags of the official MAPPO code, as the commands and the manual answer them."""

import re
import shlex
from pathlib import Path

import pytest

import touchline
from touchline.cli import build_parser
from touchline.cli.run_flags import manager_options
from touchline.interop.on_policy.flags import FLAGS, SECTIONS

PAGE = Path(__file__).parents[2] / "docs/on-policy.md"
SPREAD = "--env_name MPE --scenario_name simple_spread --num_agents 3"
FOOTBALL = "--env_name Football --algorithm_name rmappo"
PARTICLES = (
    "CUDA_VISIBLE_DEVICES=0 python train_mpe.py --env_name MPE --algorithm_name rmappo --seed 1 "
    "--num_landmarks 3 --n_rollout_threads 128 --num_mini_batch 1 --episode_length 25 "
    "--gain 0.01 --lr 7e-4 --critic_lr 7e-4 --wandb_name me --user_name me"
)
PITCH = (
    f"{FOOTBALL} --representation simple115v2 --rewards scoring,checkpoints --n_rollout_threads 50 "
    "--num_mini_batch 2 --use_eval --eval_interval 400000 --eval_episodes 100"
)
# The values of the official scripts, from which the preset `paper` was written by itself.
SCRIPTS = {
    "mpe/simple_spread": f"{PARTICLES} --num_agents 3 --num_env_steps 20000000 --ppo_epoch 10 "
    "--use_ReLU",
    "mpe/simple_reference": f"{PARTICLES} --num_agents 2 --num_env_steps 3000000",
    "mpe/simple_speaker_listener": f"{PARTICLES} --num_env_steps 2000000 --share_policy",
    "football/academy_3_vs_1_with_keeper": f"{PITCH} --num_agents 3 --num_env_steps 25000000",
    "football/academy_corner": f"{PITCH} --num_agents 10 --num_env_steps 50000000 "
    "--episode_length 1000",
}
# What a flag needs beside it to have any effect.
BESIDE = {
    "num_landmarks": "--env_name MPE --scenario_name simple_spread --num_agents 6",
    "smm_width": f"{FOOTBALL} --representation extracted",
    "smm_height": f"{FOOTBALL} --representation extracted",
    "use_recurrent_policy": f"{FOOTBALL} --algorithm_name ippo",
    "use_naive_recurrent_policy": f"{FOOTBALL} --algorithm_name ippo --use_recurrent_policy",
    **dict.fromkeys(["n_block", "n_embd", "n_head"], f"{FOOTBALL} --algorithm_name mat"),
    **dict.fromkeys(
        ["eval_interval", "eval_episodes", "n_eval_rollout_threads"], f"{FOOTBALL} --use_eval"
    ),
}
OTHER_VALUES = {
    "algorithm_name": "happo",
    "experiment_name": "mine",
    "scenario_name": "academy_corner",
    "env_name": "MPE --num_agents 3",
    "representation": "extracted",
    "rewards": "scoring,checkpoints",
    "eval_interval": "12800",
    "gamma": "0.9",
    "gae_lambda": "0.5",
    "weight_decay": "0.25",
}


@pytest.fixture
def refusal(command):
    return lambda line: command("train", *shlex.split(line), status=2)


@pytest.fixture
def ours(refusal):
    """The words of the whole command that a line is answered with."""

    def translate(line):
        found = re.search(r"^  touchline (train .*)", refusal(line), re.MULTILINE)
        return shlex.split(found[1]) if found else []

    return translate


def settings_of(words):
    options = manager_options(build_parser().parse_args(words))
    return touchline.ExperimentManager(**options).read_hyperparameters()[1]


def row_of(flag):
    default = "**on**: passing it turns it off" if flag.is_inverted else ""
    if not flag.is_switch and flag.default not in ("", []):
        default = f"{flag.default:g}" if isinstance(flag.default, float) else flag.default
    theirs = f"--{flag.name}" if flag.is_switch else f"--{flag.name} X"
    here = f"`{flag.ours}`" if flag.ours else "none"
    return f"| `{theirs}` | {default} | {here} | {flag.note} |"


def tables():
    heading = "| There | Its default | Here | |\n|---|---|---|---|"
    return "\n\n".join(
        "\n".join([f"### {title}\n", heading, *map(row_of, flags)])
        for title, flags in SECTIONS.items()
    )


def test_the_page_has_the_table():
    assert tables() in PAGE.read_text(), f"{PAGE.name} must hold:\n{tables()}"


def test_the_pages_example_is_what_the_command_says(ours):
    theirs, answer = re.findall(r"^ *touchline (train (?:.*\\\n)*.*)", PAGE.read_text(), re.M)[:2]
    assert ours(theirs.removeprefix("train").replace("\\\n", "")) == shlex.split(answer)


def test_the_inverted_flags_are_those_that_store_false():
    inverted = """cuda cuda_deterministic use_wandb share_policy use_centralized_V use_ReLU
        use_valuenorm use_feature_normalization use_orthogonal use_recurrent_policy
        use_clipped_value_loss use_max_grad_norm use_gae use_huber_loss use_value_active_masks
        use_policy_active_masks eval_deterministic share_reward"""
    assert {name for name, flag in FLAGS.items() if flag.is_inverted} == set(inverted.split())


def test_every_flag_is_answered_with_ours_or_with_a_reason(refusal):
    names = FLAGS.keys() - {"seed", "env_name", "scenario_name"}
    line = " ".join(f"--{name}" + ("" if FLAGS[name].is_switch else " 7") for name in names)
    answers = dict(re.findall(r"^  --(\w+)(.*)", refusal(line), re.MULTILINE))
    assert answers.keys() == names
    for name, answer in answers.items():
        flag = FLAGS[name]
        assert ("OFF" in answer) == flag.is_inverted
        if flag.ours:
            assert re.sub(r"\bX\b", "7", flag.ours) in answer
        else:
            assert "no equivalent" in answer
            assert len(flag.note) > 15


@pytest.mark.parametrize("name", [name for name, flag in FLAGS.items() if flag.is_carried])
def test_the_whole_command_carries_each_flag_as_the_table_says(ours, name):
    flag = FLAGS[name]
    value = "" if flag.is_switch else OTHER_VALUES.get(name, f"{flag.default * 2}")
    beside = BESIDE.get(name, FOOTBALL)
    words = ours(f"{beside} --{name} {value}")
    assert words
    assert words != ours(beside)

    # Where the table gives all that is to be typed, it is there word for word.
    is_literal = not re.search(r"[A-Z]{4}|\.\.\.", flag.ours)
    if is_literal and name not in ("use_recurrent_policy", "log_interval"):
        typed = f"{float(value):g}" if isinstance(flag.default, float) else value
        for word in shlex.split(re.sub(r"\bX\b", typed, flag.ours)):
            inside = word.removeprefix("policy_kwargs:dict(").removesuffix(")")
            assert any(inside in each for each in words), words


@pytest.mark.parametrize("env", SCRIPTS)
def test_the_official_scripts_give_the_papers_preset(ours, env):
    words = ours(f"{SCRIPTS[env]} --scenario_name {env.partition('/')[2]}")
    assert words[1:5] == ["--algo", "rmappo", "--env", env]
    translated = settings_of(words)
    preset = settings_of(["train", "--algo", "rmappo", "--env", env, "--preset", "paper"])
    differing = {key for key in preset if translated[key] != preset[key]}
    assert preset["env_kwargs"].items() <= translated["env_kwargs"].items()
    if env.startswith("football"):  # in which `true` and `all` are the same
        assert differing == {"env_kwargs", "n_eval_envs", "best_by", "share_reward"}
    else:  # whose scripts do not evaluate, and where unlike agents never share a policy
        unevaluated = {"eval_freq", "eval_episodes", "n_eval_envs"}
        assert differing - {"share_policy"} == {"env_kwargs", *unevaluated}


@pytest.mark.parametrize("algo", ["rmappo", "happo", "mat"])
def test_the_whole_command_trains(ours, command, algo):
    words = ours(
        f"{SPREAD} --algorithm_name={algo} --n_rollout_threads 2 --episode_length 5 --ppo_epoch 1 "
        "--num_env_steps 10 --use_huber_loss --use_max_grad_norm --use_clipped_value_loss --cuda "
        "--weight_decay 0.1 --use_gae --use_eval --eval_episodes 1 --experiment_name 'a b' -f here"
    )
    assert "mean length 5.0" in command(*words)
    assert (Path("here") / algo).exists()


def test_what_is_left_out_of_a_whole_command_is_named(refusal):
    answer = refusal(f"{SPREAD} --gain 0.5 --recurrent_N 1 --use_popart --made_up 3")
    left_out = answer.partition("It leaves out:")[2]
    assert re.findall(r"^  (--\w+)", left_out, re.M) == ["--gain", "--use_popart", "--made_up"]
    assert "do not compare" in answer


def test_intervals_count_rollouts_in_particles_and_steps_in_football(ours):
    flags = "--use_eval --n_rollout_threads 2 --episode_length 10"
    flags += " --save_interval 40 --log_interval 60 --eval_interval 80"
    for line, expected in ((SPREAD, ["800", "60", "1600"]), (FOOTBALL, ["40", "3", "80"])):
        words = ours(f"{line} {flags}")
        options = ("--save-freq", "--log-interval", "--eval-freq")
        assert [words[words.index(option) + 1] for option in options] == expected


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        ("--env_name StarCraft2 --ppo_epoch 5", "'StarCraft2' is not"),
        (f"{SPREAD} --algorithm_name hatrpo", "The nearest is happo"),
        ("--scenario_name simple_spread --ppo_epoch 5", "2 agents and 3 landmarks"),
        ("--env_name --ppo_epoch 5", "--env_name has no value"),
        ("--env_name '${env}'", "Fill in the script's variables"),
        (f"{SPREAD} --num_mini_batch 0", "a whole number from 1"),
        (f"{SPREAD} --lr fast", "--lr needs a number"),
        (f"{SPREAD} --layer_N 1e12", "at most 1,000"),
        (f"{SPREAD} --gamma 2", "gamma: must be less than or equal to 1"),
    ],
)
def test_a_line_without_an_equivalent_says_why(refusal, line, reason):
    answer = refusal(line)
    assert reason in answer
    assert "touchline train" not in answer


def test_other_unknown_flags_get_the_usual_error(refusal, command):
    assert "Did you mean '--eval-freq'" in refusal("--seed 1 --eval-frq 5")
    assert "use -params n_epochs:5" in command("tune", "--ppo_epoch", 5, status=2)
