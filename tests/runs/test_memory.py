"""A run that cannot fit is refused before it allocates, and one that can is left alone."""

import json
import random
import re
from contextlib import contextmanager

import numpy as np
import psutil
import pytest
import safetensors.numpy
import torch
import yaml
from safetensors import safe_open
from toy_giants import Counted, Sized

import touchline
from touchline.algorithms import ALGORITHMS
from touchline.base.errors import InputError
from touchline.cli import main
from touchline.parts.sizing.footprint import weigh

SIZED = "--env toy_giants:Sized-v0 --env-kwargs"
SAC = "--env Pendulum-v1 --algo sac -params use_sde:False"
PONG = "--env ALE/Pong-v5 --vec-env dummy -params n_envs:1"
NEEDS = r"needs at least ([\d,.e+]+) GB of memory"


@pytest.fixture(autouse=True)
def _a_small_machine(monkeypatch):
    monkeypatch.setenv("TOUCHLINE_MEMORY_GB", "16")


@contextmanager
def capped():
    """If a refusal is missing, allocating fails soon, and the machine's memory is not filled."""
    if not hasattr(psutil, "RLIMIT_AS"):
        pytest.skip("the address space cannot be limited here")
    process = psutil.Process()
    before = process.rlimit(psutil.RLIMIT_AS)
    cap = process.memory_info().vms + 1_500_000_000
    process.rlimit(
        psutil.RLIMIT_AS,
        (cap if before[0] == psutil.RLIM_INFINITY else min(cap, before[0]), before[1]),
    )
    try:
        yield
    finally:
        process.rlimit(psutil.RLIMIT_AS, before)


@pytest.mark.parametrize(
    ("words", "setting"),
    [
        ("-params n_envs:1e9", "n_envs"),
        ("-params n_steps:1e12", "n_steps"),
        ("-params n_steps:1e18 n_envs:1e18", "n_steps"),
        (f"{SIZED} seen:dict(box=[10000]) -params n_steps:2e6", "n_steps"),  # 80 GB
        ("-params policy_kwargs:dict(net_arch=[1e9])", "net_arch"),
        ("-params policy_kwargs:dict(net_arch=[1e12,1e12])", "net_arch"),
        ("-params frame_stack:1e9", "frame_stack"),
        ("--algo dqn -params frame_stack:1e9", "frame_stack"),
        ("--algo ppo_lstm -params policy_kwargs:dict(lstm_hidden_size=1e6)", "lstm_hidden_size"),
        ("--algo ppo_lstm -params policy_kwargs:dict(n_lstm_layers=1e6)", "n_lstm_layers"),
        ("-params policy_kwargs:dict(gru_hidden_size=1e6)", "gru_hidden_size"),
        (
            "-params policy_kwargs:dict(net_arch=[1e6]) n_steps:1e4 n_envs:1",
            "net_arch",
        ),  # the critic's one pass
        (f"{SIZED} done:1000000000", "the size of the env's actions"),
        (f"{SIZED} seen:1000000000", "the size of the env's observations"),
        (f"{SIZED} done:[1000000000,5]", "the size of the env's actions"),
        (f"--algo dqn {SIZED} done:1000000000", "the size of the env's actions"),
        ("--algo a2c -params n_steps:1e9", "n_steps"),
        ("--algo pqn -params n_steps:1e12", "n_steps"),
        ("-params n_epochs:1e12", "n_epochs"),
        ("--algo trpo -params n_critic_updates:1e12", "n_critic_updates"),
        ("--algo mat --env mpe/simple_spread -params policy_kwargs:dict(n_blocks=1e7)", "n_blocks"),
        (
            "--algo maddpg --env mpe/simple_spread -params batch_size:2e5 "
            "policy_kwargs:dict(net_arch=dict(pi=[8],qf=[1e5]))",
            "batch_size",
        ),
        ("--algo qrdqn -params policy_kwargs:dict(n_quantiles=1e5)", "n_quantiles"),
        ("--algo dqn -params batch_size:1e9", "batch_size"),
        ("--algo dqn -params n_steps:1e9", "n_steps"),
        (f"{SAC} batch_size:1e7", "batch_size"),
        (f"{SAC} gradient_steps:1e9", "gradient_steps"),
        (f"{SAC} policy_kwargs:dict(n_critics=1e6)", "n_critics"),
        (f"{SAC} buffer_size:1e10 -n 1e10", "buffer_size"),
        (
            f"{PONG} policy_kwargs:dict(features_extractor_kwargs=dict(features_dim=1e8))",
            "features_dim",
        ),
        ("--n-eval-envs 1000000000 --eval-episodes 1000000000", "n_eval_envs"),
        ("--algo mappo --env mpe/simple_spread -params n_envs:1e7", "n_envs"),
    ],
)
def test_what_cannot_fit_is_refused_with_the_memory_and_the_setting(
    command, tmp_path, words, setting
):
    env = [] if "--env " in words else ["--env", "CartPole-v1"]
    with capped():
        message = command("train", *env, *words.split(), "--device", "cpu", status=2)
    assert re.search(NEEDS, message)
    assert f"Lower {setting} (" in message
    assert not list(tmp_path.iterdir())


def test_the_figure_for_a_rollout_is_its_observations_twice(train):
    with capped(), pytest.raises(InputError) as refusal:
        train(lambda: Sized({"box": [10_000]}), n_steps=1_000_000, n_envs=2)
    assert float(re.search(NEEDS, str(refusal.value))[1]) == pytest.approx(2 * 80, rel=0.01)


def test_very_many_layers_are_counted_without_being_built(train):
    with capped(), pytest.raises(InputError, match=r"Lower net_arch \(100,000\)"):
        train(algo="dqn", policy_kwargs={"net_arch": [256] * 100_000})


def test_too_many_workers_are_refused_before_one_starts(train, monkeypatch):
    monkeypatch.setattr("subprocess.Popen", lambda *_, **__: pytest.fail("a worker was started"))
    with pytest.raises(InputError, match=r"Lower --workers \(5,000\)"):
        train(n_envs=5000, workers=5000)


def test_heavy_envs_are_refused_after_a_few(train):
    made = []

    def heavy():
        made.append(Sized(ballast=40_000_000))
        return made[-1]

    with capped(), pytest.raises(InputError, match=r"1,000 envs needs.* Lower n_envs") as refusal:
        train(heavy, n_envs=1000)
    assert 16 < float(re.search(NEEDS, str(refusal.value))[1]) < 45  # they need 40 GB
    assert len(made) < 10


def test_a_resume_on_a_smaller_machine_is_refused_and_loses_nothing(train, monkeypatch):
    run = train()
    before = (run.path / "model.safetensors").read_bytes()
    monkeypatch.setenv("TOUCHLINE_MEMORY_GB", "0.05")
    with pytest.raises(InputError, match="TOUCHLINE_MEMORY_GB allows 50 MB"):
        touchline.resume(run.path, n_timesteps=256)
    assert (run.path / "model.safetensors").read_bytes() == before
    monkeypatch.delenv("TOUCHLINE_MEMORY_GB")
    assert touchline.resume(run.path, n_timesteps=256, verbose=0).summary["exact"]


def test_what_is_never_allocated_does_not_count(train):
    assert train(batch_size=10**12).model.steps == 128  # a minibatch is at most the rollout
    assert train(n_eval_envs=10**9, eval_episodes=1, eval_freq=128).model.steps == 128
    assert (
        train(algo="dqn", n_timesteps=16, n_steps=10**9).model.steps == 16
    )  # it ends before learning starts


def test_a_run_makes_no_env_or_encoder_just_to_weigh_it(train):
    levels, Counted.built = iter([2, 2]), 0
    train(
        lambda: Sized(next(levels)), n_envs=2, policy_kwargs={"features_extractor_class": Counted}
    )
    assert Counted.built == 1


def test_a_dry_run_prints_the_estimate_beside_the_settings_file(capsys):
    assert (
        main(
            [
                "train",
                "--algo",
                "dqn",
                "--env",
                "ALE/Pong-v5",
                "--dry-run",
                "-params",
                "buffer_size:3e6",
            ]
        )
        == 0
    )
    printed = capsys.readouterr()
    assert yaml.safe_load(printed.out)["ALE/Pong-v5"]["buffer_size"] == 3_000_000
    assert "21.2 GB  the replay buffer" in printed.err  # 3e6 x 84 x 84 bytes
    assert "It would be refused here" in printed.err


def test_a_dry_run_needs_no_env_that_starts(capsys):
    assert (
        main(["train", "--env", "CartPole-v1", "--env-kwargs", "no_such_argument:1", "--dry-run"])
        == 0
    )
    assert "no estimate" in capsys.readouterr().err


def spec_of(algo, env, **settings):
    return touchline.ExperimentManager(
        algo, env, hyperparams=settings, device="cpu", eval_freq=0
    ).spec()


def footprint_of(policy):
    return weigh(policy.group, policy.settings, policy.state_space, type(policy.network))


@pytest.mark.parametrize("algo", ALGORITHMS)
def test_the_networks_weigh_what_the_real_ones_do(set_up, algo):
    env = "Pendulum-v1" if algo in ("sac", "tqc", "crossq", "td3", "ddpg") else "CartPole-v1"
    loop = set_up(algo, "mpe/simple_spread" if ALGORITHMS[algo].traits.for_teams else env)
    for policy in loop.model.policies.values():
        footprint = footprint_of(policy)
        assert footprint.weights == sum(weight.nbytes for weight in policy.network.parameters())
        assert footprint.activations > 0


def test_activations_are_those_worked_out_by_hand(set_up):
    (policy,) = set_up(
        "dqn", "CartPole-v1", policy_kwargs={"net_arch": [10, 20]}
    ).model.policies.values()
    assert footprint_of(policy).activations == 4 * (4 + 10 + 20)


@pytest.mark.parametrize(
    ("name", "arguments", "copies"),
    [("Adam", None, 2), ("Adam", {"amsgrad": True}, 3), ("RMSprop", None, 1), ("SGD", None, 0)],
)
def test_an_optimisers_state_is_measured(name, arguments, copies):
    from touchline.parts.settings.network import NetworkKwargs
    from touchline.parts.sizing.footprint import optimiser_copies

    assert (
        optimiser_copies(NetworkKwargs(optimizer_class=name, optimizer_kwargs=arguments)) == copies
    )


def test_an_estimate_leaves_every_generator_as_it_was():
    from touchline.runs.memory.forecast import forecast

    def states():
        return random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist()

    spec = spec_of(
        "ppo_lstm", lambda: Sized(2 + int(np.random.rand() > 2) + int(random.random() > 2))
    )
    before = states()
    forecast(spec)
    assert states() == before


def test_networks_count_against_the_gpu_and_not_the_host(monkeypatch):
    from touchline.runs.memory.forecast import forecast

    monkeypatch.setattr(
        "touchline.runs.memory.checks.choose_device", lambda _: torch.device("cuda")
    )
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda _: (10**9, 4 * 10**9))
    found = forecast(spec_of("dqn", "CartPole-v1", policy_kwargs={"net_arch": [20_000, 20_000]}))
    assert found.least("gpu") == pytest.approx(
        4 * 1.6e9, rel=0.01
    )  # weights, gradients and Adam's two means
    assert found.least("host") == pytest.approx(1.6e9, rel=0.1)  # where they are built
    assert "the GPU (cuda) has 4.0 GB" in str(found.refusal())


def test_runs_that_fit_alone_but_not_together_are_refused():
    from touchline.runs.memory.forecast import require_room_together

    spec = spec_of(
        "dqn", lambda: Sized({"box": [1500]}), buffer_size=10**6, n_timesteps=10**6
    )  # 6 GB
    require_room_together([spec] * 2)
    with pytest.raises(
        InputError, match=r"3 runs at once needs at least 18\.\d GB.* Lower --n-jobs"
    ):
        require_room_together([spec] * 3)


@pytest.mark.parametrize(
    ("own", "files", "gigabytes"),
    [
        ("0::/", {"memory.max": "2000000000\n"}, 2 + 1),
        (
            "0::/job/step",
            {
                "job/memory.max": "2000000000",
                "job/memory.swap.max": "0",
                "job/step/memory.max": "max",
            },
            2,
        ),
        ("4:memory:/job\n1:cpu:/", {"memory/job/memory.limit_in_bytes": "3000000000"}, 3 + 1),
        ("4:memory:/docker/1f", {"memory/memory.limit_in_bytes": "3000000000"}, 3 + 1),
        ("0::/", {"memory.max": "max"}, 4 + 1),
    ],
)
def test_the_limit_is_the_least_of_the_machine_and_its_control_groups(
    monkeypatch, tmp_path, own, files, gigabytes
):
    from touchline.base import memory_limit

    for name, text in {"own": own, **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.delenv("TOUCHLINE_MEMORY_GB")
    monkeypatch.setattr(memory_limit, "_OWN_GROUPS", tmp_path / "own")
    monkeypatch.setattr(memory_limit, "_GROUPS", tmp_path)
    machine, swap = (
        psutil.virtual_memory()._replace(total=4 * 10**9),
        psutil.swap_memory()._replace(total=10**9),
    )
    monkeypatch.setattr(psutil, "virtual_memory", lambda: machine)
    monkeypatch.setattr(psutil, "swap_memory", lambda: swap)
    assert memory_limit.memory_limit().size == gigabytes * 10**9


@pytest.mark.parametrize(
    ("key", "change"),
    [
        ("policy", {"policy_kwargs": {"net_arch": [30_000, 30_000]}}),
        ("policy", {"frame_stack": 10**9}),
        ("action_space", {"n": 10**9}),
        ("observation_space", {"n": 10**9}),
    ],
)
def test_a_header_that_asks_for_a_giant_network_is_refused(train, key, change):
    file = train(lambda: Sized(), n_timesteps=64).path / "model.safetensors"
    with safe_open(file, "np") as stored:
        description = json.loads(stored.metadata()["touchline_model"])
    description["groups"]["agent"][key] |= change
    safetensors.numpy.save_file(
        safetensors.numpy.load_file(file), "giant", {"touchline_model": json.dumps(description)}
    )
    with capped(), pytest.raises(InputError, match=NEEDS):
        touchline.load("giant")


@pytest.mark.parametrize("algo", ["iql", "qmix", "maddpg"])
def test_a_replay_of_sequences_and_a_mixer_or_critics_are_estimated(set_up, algo):
    from touchline.runs.memory.checks import estimate

    env = "mpe/simple_speaker_listener"
    settings = {"n_envs": 1, "buffer_size": 1000, "policy_kwargs": {"net_arch": [32, 32]}}
    loop = set_up(algo, env, **settings)
    shares = estimate(spec_of(algo, env, **settings), loop.pool.layout).shares
    least = {share.name: share.least for share in shares}
    held = 1000 * loop.replays[0].store.bytes_a_step
    assert 0.8 * held < least["the replay buffer, at 1,000 steps"] <= held
    carried = next(iter(loop.model.policies.values())).carried
    joint = 2 * sum(each.nbytes for name, each in carried.items() if "." in name)  # with targets
    assert 0.4 * joint <= least.get("the networks that serve all groups", 0) <= joint


def test_a_mixer_that_cannot_fit_is_refused(set_up):
    with pytest.raises(touchline.InputError, match="mixing_embed_dim"):
        set_up("qmix", "mpe/simple_spread", mixing_embed_dim=10**11)
