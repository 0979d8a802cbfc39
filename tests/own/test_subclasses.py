"""A user's algorithm, as a subclass or made from the parts, is treated as the built-in ones are."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
import toy_algorithms as toys
from gymnasium import spaces
from pettingzoo import ParallelEnv
from pretend_gpu import pretend
from run_contents import contents_of
from toy_callbacks import Crash, Mishap

import touchline
from touchline import InputError, parts
from touchline.algorithms import ALGORITHMS, DQN, PPO, SAC, Learner, admit
from touchline.testing import CheckFailed, check_algorithm

SMALL = {"n_envs": 2, "n_steps": 16, "batch_size": 16, "n_epochs": 2}
REPLAY = {"batch_size": 8, "train_freq": 4, "gradient_steps": 2, "learning_starts": 16}
QUIET = {"seed": 0, "verbose": 0, "eval_freq": 0, "device": "cpu", "num_threads": 1}


def train(algo, env="CartPole-v1", **options):
    return touchline.train(algo, env, **QUIET | SMALL | {"n_timesteps": 128} | options)


def test_a_subclass_that_changes_nothing_gives_ppos_weights(same_weights):
    run = train(toys.Unchanged)
    assert same_weights(run.model, train("ppo").model)
    assert run.summary["algo"] == "toy_algorithms:Unchanged"
    assert run.path.parent.name == "Unchanged"


def test_a_built_in_class_stands_for_its_name():
    assert [admit(record.algorithm) for record in ALGORITHMS.values()] == list(ALGORITHMS)


def test_a_new_setting_weighs_a_new_loss_and_its_metric_is_logged(same_weights):
    assert same_weights(train(toys.Decaying, decay=0).model, train("ppo").model)
    curves = contents_of(train(toys.Decaying, decay="lin_0_100", n_timesteps=512).path)
    assert curves["train/decay"][-1] == (512, 100)
    assert curves["train/size"][-1][1] < 0.1 * curves["train/size"][0][1]
    with pytest.raises(InputError, match="Did you mean 'decay'"):
        train(toys.Decaying, decai=1)


def test_a_new_head_is_trained_and_kept_in_the_model():
    run = train(toys.WithHead, head_width=7, n_timesteps=1024, learning_rate=1e-2)
    network = touchline.load(run.path).policies["agent"].network
    view = parts.View({"observation": torch.zeros(1, 4)})
    assert network.reward_head.output.in_features == 7
    assert network.reward_head(network.actor_tower.hidden(view)).item() == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize(
    ("algo", "env", "settings"),
    [
        (toys.Hoarding, "CartPole-v1", SMALL),
        (toys.WithHead, "CartPole-v1", SMALL | {"learn_while_collecting": True}),
        (toys.Conservative, "CartPole-v1", REPLAY),
        (toys.Smooth, "Pendulum-v1", REPLAY | {"policy_kwargs": {"net_arch": [8]}}),
    ],
)
def test_it_resumes_exactly_without_any_code_for_that(algo, env, settings):
    verdict = check_algorithm(algo, env, drivers=False, **settings)
    assert {check.name: check.outcome for check in verdict.checks} == dict.fromkeys(
        ["learns", "repeats", "loads", "resumes"], "ok"
    )


def test_what_follows_from_the_runs_length_is_worked_out_again(monkeypatch):
    totals = []
    path = train(toys.Hoarding).path
    monkeypatch.setattr(
        toys.Hoarding, "on_rollout", lambda self, _: totals.append(self.total_steps)
    )
    touchline.resume(path, n_timesteps=160, verbose=0)
    assert totals == [160]


@pytest.mark.parametrize(
    ("algo", "name", "detail"),
    [
        (toys.Unseeded, "repeats", "self.generator"),
        (toys.Forgetful, "resumes", "train/"),
        (toys.Late, "resumes", "bonus could not be restored"),
    ],
)
def test_the_check_finds_what_is_wrong(algo, name, detail):
    with pytest.raises(CheckFailed, match=detail) as failure:
        check_algorithm(algo, "CartPole-v1", drivers=False, **SMALL)
    assert failure.value.verdict[name].outcome == "failed"


def test_state_that_cannot_be_restored_makes_a_resume_inexact():
    with pytest.raises(Crash):
        train(toys.Late, save_freq=64, callbacks=[Mishap(80)])
    run = touchline.resume("logs/Late/CartPole-v1_1", callbacks=[Mishap()], verbose=0)
    assert run.summary["exact"] is False


@pytest.mark.parametrize(
    ("algo", "outcome"), [(toys.Annealing, "skipped"), (toys.AnnealingWell, "ok")]
)
def test_a_graph_never_freezes_a_python_value_unseen(algo, outcome, caplog):
    with pretend():
        eager, graphed = (train(algo, device="cuda", compile=mode) for mode in ("off", "on"))
        weights = [run.model.policies["agent"].state_dict() for run in (eager, graphed)]
        torch.testing.assert_close(*weights, atol=1e-5, rtol=0, check_device=False)
    assert graphed.summary["mode"] == {"ok": "compiled", "skipped": "eager"}[outcome]
    assert ("Pass it as a coefficient" in caplog.text) == (outcome == "skipped")


@pytest.mark.slow
def test_a_users_loss_is_compiled_and_gives_the_eager_update():
    verdict = check_algorithm(toys.WithHead, "CartPole-v1", **SMALL)
    assert verdict["compiled"].outcome == "ok"


def test_modules_and_rollouts_follow_the_run_to_a_gpu():
    with pretend():
        run = train(toys.Hoarding, device="cuda", compile="on")
        on_gpu = {name: t.cpu() for name, t in run.model.policies["agent"].state_dict().items()}
    on_cpu = train(toys.Hoarding).model.policies["agent"].state_dict()
    torch.testing.assert_close(on_gpu, dict(on_cpu), atol=1e-4, rtol=0)


class Adding(ParallelEnv):
    """Two unlike agents are both paid 3 for the first's action 1, plus 1 for the second's 2."""

    possible_agents = ("first", "second")
    metadata = {}  # noqa: RUF012

    def observation_space(self, agent):
        return spaces.Box(0, 1, (1,))

    def action_space(self, agent):
        return spaces.Discrete(2 if agent == "first" else 3)

    def reset(self, seed=None, options=None):
        self.agents = list(self.possible_agents)
        return self.each(np.ones(1, np.float32)), self.each({})

    def step(self, actions):
        self.agents = []
        reward = 3.0 * (actions["first"] == 1) + (actions["second"] == 2)
        seen = self.each(np.ones(1, np.float32))
        return seen, self.each(reward), self.each(True), self.each(False), self.each({})

    def each(self, value):
        return dict.fromkeys(self.possible_agents, value)


def test_one_algorithm_drives_all_groups():
    run = touchline.train(toys.SummedValues, Adding, n_timesteps=1600, n_envs=2, **QUIET)
    actions, _ = run.model.predict(Adding().reset()[0])
    assert actions == {"first": 1, "second": 2}
    assert contents_of(run.path)["train/loss"][-1][1] < 0.01
    assert check_algorithm(toys.SummedValues, Adding, drivers=False).passed


def test_a_hollow_class_is_told_all_that_it_lacks():
    with pytest.raises(InputError) as failure:
        train(toys.Hollow)
    for name in ("act", "record", "ready", "learn", "Network"):
        assert f"`{name}`" in str(failure.value)
    assert not Path("logs").exists()


def broken(parent, **members):
    return type(parent)("Broken", (parent,), members)


def add_a_scheduler(self, batch):
    torch.optim.lr_scheduler.StepLR(self.updater.optimiser, 1)


class Stranger(parts.AlgorithmSettings):
    pass


@pytest.mark.parametrize(
    ("algo", "message"),
    [
        (dict, "not an algorithm"),
        ("toy_algorithms:Unchaged", "Did you mean 'Unchanged'"),
        ("toy_algorithms.Unchanged", "Did you mean 'toy_algorithms:Unchanged'"),
        ("toy_algorithms.py:Unchanged", "as in toy_algorithms:Unchanged"),
        (broken(PPO, Settings=Stranger), "subclass of PPO.Settings"),
        (broken(PPO, Network=torch.nn.Linear), "touchline.parts.Network"),
        (broken(PPO, Network=parts.Network), "`Network.choose` is missing"),
        (broken(PPO, Network=parts.QNetwork), "subclass of QPolicySettings"),
        (broken(PPO, ready=lambda self: True), "must be a property"),
        (broken(PPO, compute_loss=lambda *_: 0), "Did you mean `loss`"),
        (broken(SAC, loss=lambda *_: 0), "actor_loss, critic_loss"),
        (broken(PPO, on_rolout=lambda *_: 0), "Did you mean `on_rollout`"),
        (broken(PPO, critic_loss=lambda *_: 0), "The parent has: loss"),
        (broken(PPO, on_rollout=lambda _, batch: batch.add(returns=batch.rewards)), "another name"),
        (broken(PPO, loss=lambda _, b, c: parts.masked_mean(b.actions, b.present)), "one shape"),
        (broken(PPO, on_rollout=add_a_scheduler), "scheduler would do nothing"),
        (broken(PPO, __init__=lambda *_: None), "super"),
        (broken(PPO, act=lambda self: None), "feed.submit"),
        (broken(PPO, loss=lambda self, batch, _: batch.advantages), "0-d tensor"),
        (broken(PPO, loss=lambda self, batch, _: (batch.returns.sum(), {"x": 1.0})), r"\.item\(\)"),
        (broken(PPO, learn=lambda self, progress: {"x": "y"}), "single numbers"),
        (broken(SAC, on_rollout=lambda self, batch: None), "no Rollout"),
    ],
)
def test_a_break_of_the_protocol_is_named(algo, message):
    settings = SMALL if isinstance(algo, type) and issubclass(algo, PPO) else {}
    with pytest.raises(InputError, match=message):
        touchline.train(algo, "Pendulum-v1", n_timesteps=32, **QUIET | settings)


def test_a_learner_made_from_the_parts_refuses_a_team():
    members = dict.fromkeys(["act", "record", "learn"], lambda *_: None)
    algo = broken(Learner, Network=parts.ActorCritic, ready=property(bool), **members)
    with pytest.raises(InputError, match="trains one agent"):
        touchline.train(algo, "mpe/simple_spread", n_timesteps=1, **QUIET)


@pytest.mark.slow
def test_a_scripts_algorithm_works_in_every_command_once_it_is_trusted():
    examples = Path(__file__).parents[2] / "examples"
    Path("mine.py").write_text((examples / "reinforce.py").read_text().replace("> 150", "> 0"))

    def run(*words, status=0):
        result = subprocess.run(words, capture_output=True, text=True, env=os.environ)
        assert result.returncode == status, result.stderr
        return result.stdout + result.stderr

    command = (str(Path(sys.executable).with_name("touchline")),)
    run(*command, "train", "--algo", "mine:Reinforce", "--env", "CartPole-v1", "-n", "1000")
    folder = "logs/Reinforce/CartPole-v1_1"
    for words in (["eval", folder], ["resume", folder, "-n", "2000"]):
        assert "--trust mine" in run(*command, *words, status=2)
        run(*command, *words, "--trust", "mine")
    run(*command, "export", folder, "--output", "mine.onnx", "--trust", "mine")
    run(*command, "report", "logs", "--output", "report.html")
    assert "Reinforce" in Path("report.html").read_text()


def test_defaults_add_up_over_all_parents():
    short = broken(PPO, defaults={"n_epochs": 3})
    both = type(PPO)("Both", (short, touchline.algorithms.MAPPO), {})
    assert (both.defaults["n_epochs"], both.defaults["critic_input"]) == (3, "state")


class Patient(PPO.Settings):
    n_epochs: parts.Count = 3


def test_a_subclasss_own_defaults_stand_above_its_parents_preset():
    def settings(algo, **options):
        manager = touchline.ExperimentManager(algo, "CartPole-v1", n_timesteps=1, **options)
        found = manager.read_hyperparameters()[1]
        return found["gamma"], found["n_epochs"], found["n_steps"]

    assert settings(broken(PPO, defaults={"gamma": 0.5}, Settings=Patient)) == (0.5, 3, 32)
    assert settings("ppo") == (0.98, 20, 32)
    assert settings("ppo", preset="none") == (0.99, 10, 2048)


def test_the_check_names_what_never_learned():
    def with_two(self, *arguments):
        PPO.__init__(self, *arguments)
        self.second = self.make_updater(self.loss, name="rare_loss")

    with pytest.raises(CheckFailed, match="rare_loss made no update"):
        check_algorithm(broken(PPO, __init__=with_two), "CartPole-v1", drivers=False, **SMALL)
    unused = broken(PPO, PolicySettings=toys.HeadSettings, Network=toys.HeadNetwork)
    verdict = check_algorithm(unused, "CartPole-v1", drivers=False, **SMALL)
    assert verdict["learns"].detail.endswith("never changed: reward_head")


def test_the_check_compares_the_exported_actions_with_the_chosen_ones():
    network = broken(parts.ActorCritic, likeliest=lambda self, view: self.act(view)[0].argmax(1))
    with pytest.raises(CheckFailed, match="must return the actions and the memory"):
        check_algorithm(broken(PPO, Network=network), "CartPole-v1", drivers=False, **SMALL)


def test_weights_that_nothing_trains_are_named(caplog):
    def with_a_head(self, *arguments):
        PPO.__init__(self, *arguments)
        self.head = torch.nn.Linear(4, 1)

    train(toys.Hoarding, learn_while_collecting=True)
    assert not caplog.messages
    train(broken(PPO, __init__=with_a_head))
    assert "No optimiser of Broken trains head." in caplog.text


def test_a_replay_learns_from_a_changed_outcome(same_weights):
    def record(self, outcome):
        DQN.record(self, outcome._replace(rewards=2 * outcome.rewards))

    options = QUIET | REPLAY | {"n_timesteps": 64}
    changed = touchline.train(broken(DQN, record=record), "CartPole-v1", **options)
    wrapped = touchline.train("dqn", "CartPole-v1", env_wrapper="toy_envs.Doubled", **options)
    assert same_weights(changed.model, wrapped.model)
    with pytest.raises(InputError, match="would be lost"):
        touchline.train(broken(DQN, record=record), "CartPole-v1", normalize=True, **options)


@pytest.mark.parametrize("algo", [toys.Counting, toys.Averaging, toys.Freezing])
def test_a_loss_with_effects_or_frozen_weights_runs_as_it_does_eagerly(algo):
    with pretend():
        eager, asked = (train(algo, device="cuda", compile=mode) for mode in ("off", "on"))
        weights = [run.model.policies["agent"].state_dict() for run in (eager, asked)]
        torch.testing.assert_close(*weights, atol=1e-6, rtol=0, check_device=False)
    assert asked.summary["mode"] == "eager"


def test_two_updaters_of_one_name_are_both_logged():
    def with_two(self, *arguments):
        PPO.__init__(self, *arguments)
        self.second = self.make_updater(lambda batch, _: self.network(batch.view).values.mean())

    def on_rollout(self, batch):
        self.second(batch.flattened(), {"learning_rate": 0})

    curves = contents_of(train(broken(PPO, __init__=with_two, on_rollout=on_rollout)).path)
    assert curves["train/loss"] != curves["train/loss_2"]
