"""Help and the refusal of bad settings need no torch. Each test has a fresh interpreter."""

import subprocess
import sys
from pathlib import Path

import pytest

PRELUDE = """
import contextlib, gc, sys
import touchline
from touchline.cli import main

def refused(line):
    assert main(line.split()) == 2, line
    assert "torch" not in sys.modules, line

def raises(call):
    try:
        call()
    except touchline.InputError:
        assert "torch" not in sys.modules
    else:
        raise AssertionError("it was accepted")
"""


def run_fresh(program):
    command = [sys.executable, "-c", PRELUDE + program]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result


def test_the_help_of_every_command_needs_no_torch():
    printed = run_fresh("""
for words in [[], *([name] for name in touchline.cli._COMMANDS)]:
    with contextlib.suppress(SystemExit):
        main([*words, "--help"])
    assert "torch" not in sys.modules, words
""").stdout
    assert "usage: touchline doctor" in printed
    assert "ppo_lstm" in printed


def test_commands_refuse_bad_settings_without_torch():
    Path("bad.yml").write_text("default:\n  n_timesteps: 10\n  gama: 0.9\n")
    Path("broken.yml").write_text("default: [\n")
    errors = run_fresh("""
refused("train -params gamma:2")
refused("train --env ALE/Pong-v5 -params gamma:2")
refused("train --algo sac --env Pendulum-v1 -params policy_kwargs:dict(activation_fn=Relish)")
refused("train --algo mappo --env mpe/simple_spread -params critic_input:own")
refused("train -conf bad.yml")
refused("train -conf broken.yml")
refused("train --workers 0")
refused("train --algo pop")
refused("train --ppo_epoch 5")
refused("train --env_name Football --algorithm_name mat --use_ReLU")
refused("tune -params gamma:2")
refused("sweep --env CartPole-v1 -params gamma:2")
refused("sweep --env CartPole-v1 --grid gamma 0.9 2")
""").stderr
    assert errors.count("gamma: must be less than or equal to 1") == 5
    assert "bad.yml, line 3: gama" in errors


def test_python_refuses_bad_settings_without_torch():
    run_fresh("""
raises(lambda: touchline.ExperimentManager("ppo", "CartPole-v1", gama=0.9))
raises(touchline.ExperimentManager("ppo", "CartPole-v1", gamma=2).setup_experiment)
raises(lambda: touchline.train("dqn", "CartPole-v1", learning_rate={0: 1, 2: 0}))
raises(lambda: touchline.tune("ppo", "CartPole-v1", gamma=2))
raises(lambda: touchline.sweep(["ppo"], ["CartPole-v1"], grid={"gamma": [0.9, 2]}))
assert "ppo" in touchline.algorithms.ALGORITHMS
assert touchline.parts.Schedule
assert "torch" not in sys.modules
""")


@pytest.mark.slow
def test_garbage_is_collected_again_once_the_trainer_is_imported():
    run_fresh("""
assert main(["train", "--dry-run"]) == 0
assert gc.isenabled() and gc.get_freeze_count() > 0
assert touchline.algorithms.PPO and touchline.parts.Network and touchline.testing
""")
