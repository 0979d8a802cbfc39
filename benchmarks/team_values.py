"""Trains QMIX and MADDPG on VMAS with BenchMARL and with Touchline, at equal settings.

The settings are BenchMARL's defaults, with the discount and the envs of its tuned VMAS file. To be
short, a run has few steps and rounds half as long, with the same updates a step. QMIX has ten times
the default rate. MADDPG plays balance, as in so few steps it learns navigation in neither program.
Each run is a process with one thread. Its CPU time counts from after the imports to the last
update, and so holds Touchline's compiling. The last policy is then scored without exploration.
"""

import argparse
import json
import tempfile
import time
from dataclasses import replace
from typing import Any

import numpy as np
from harness import describe_machine, run

STEPS = 36_000
ENVS = 60
ROUND = 3_000
UPDATES = 500
BATCH = 128
RATES = {"qmix": 5e-4, "maddpg": 5e-5}
GAMMA = 0.9
EPISODES = 200
MAX_STEPS = 100
TASKS = {
    "qmix": ("navigation", {"n_agents": 3, "max_steps": MAX_STEPS, "shared_rew": False}),
    "maddpg": ("balance", {"n_agents": 4, "max_steps": MAX_STEPS, "package_mass": 5}),
}


def benchmarl_experiment(algo: str, seed: int, folder: str) -> Any:
    """Return BenchMARL's experiment, ready to run."""
    from benchmarl.algorithms import MaddpgConfig, QmixConfig
    from benchmarl.environments import VmasTask
    from benchmarl.experiment import Experiment, ExperimentConfig
    from benchmarl.models import MlpConfig

    scenario, env_kwargs = TASKS[algo]
    task = VmasTask[scenario.upper()].get_from_yaml()
    task.config |= env_kwargs
    config = replace(
        ExperimentConfig.get_from_yaml(),
        max_n_frames=STEPS,
        off_policy_n_envs_per_worker=ENVS,
        off_policy_collected_frames_per_batch=ROUND,
        off_policy_n_optimizer_steps=UPDATES,
        off_policy_train_batch_size=BATCH,
        off_policy_memory_size=STEPS,
        lr=RATES[algo],
        gamma=GAMMA,
        evaluation=False,
        loggers=[],
        create_json=False,
        save_folder=folder,
    )
    algorithm = {"qmix": QmixConfig, "maddpg": MaddpgConfig}[algo].get_from_yaml()
    return Experiment(task, algorithm, MlpConfig.get_from_yaml(), seed, config)


def with_benchmarl(algo: str, seed: int, folder: str) -> tuple[float, float]:
    """Return the CPU seconds of training, and the score."""
    import benchmarl  # noqa: F401 (imports are not timed)
    import torch
    import vmas  # noqa: F401
    from torchrl.envs import ExplorationType, set_exploration_type

    torch.set_num_threads(1)
    started = time.process_time()
    experiment = benchmarl_experiment(algo, seed, folder)
    experiment.run()
    seconds = time.process_time() - started

    env = experiment.task.get_env_fun(EPISODES, algo == "maddpg", 1000 + seed, "cpu")()
    with torch.no_grad(), set_exploration_type(ExplorationType.DETERMINISTIC):
        steps = env.rollout(MAX_STEPS, experiment.policy, break_when_any_done=False)
    rewards = steps["next", "agents", "reward"].mean((2, 3))  # [episode, step]
    ended = steps["next", "done"][..., 0].float()
    is_first_episode = ended.cumsum(1) - ended == 0
    return seconds, (rewards * is_first_episode).sum(1).mean().item()


def touchline_arguments(algo: str, seed: int, folder: str) -> dict[str, Any]:
    """Return the arguments of `touchline.train`."""
    scenario, env_kwargs = TASKS[algo]
    network = {"net_arch": [256, 256], "activation_fn": "Tanh", "optimizer_kwargs": {"eps": 1e-6}}
    # BenchMARL's exploration falls from 0.8 to 0.01 in stairs, a round each, over a third of the
    # run. This line goes through the middle of each stair.
    stairs = STEPS / 3 / ROUND
    first_rate = 0.8 + (0.8 - 0.01) / stairs / 2
    falling = (stairs + 0.5) * ROUND / STEPS
    own = {
        "qmix": {
            "policy_kwargs": network | {"gru_hidden_size": None},
            "env_kwargs": env_kwargs | {"continuous_actions": False},
            "sequence_length": 1,
            "double_q": False,
            "td_lambda": 0,
            "hypernet_arch": [],
            "target_update_interval": 1,
            "exploration_initial_eps": first_rate,
            "exploration_final_eps": 0.01,
            "exploration_fraction": falling,
        },
        "maddpg": {
            "policy_kwargs": network,
            "env_kwargs": env_kwargs,
            "noise_std": {0: first_rate, falling: 0.01},
            "target_actors": False,
            "other_actions": "current",
            "output_penalty": 0,
        },
    }
    return dict(
        algo=algo,
        env=f"vmas/{scenario}",
        n_timesteps=STEPS,
        n_envs=ENVS,
        train_freq=ROUND // ENVS,
        gradient_steps=UPDATES,
        batch_size=BATCH,
        buffer_size=STEPS,
        learning_starts=0,
        learning_rate=RATES[algo],
        gamma=GAMMA,
        tau=0.005,
        max_grad_norm=5,
        share_reward="all",
        agent_ids=False,
        normalize=False,
        eval_freq=0,
        seed=seed,
        num_threads=1,
        device="cpu",
        log_folder=folder,
        verbose=0,
        **own[algo],
    )


def with_touchline(algo: str, seed: int, folder: str) -> tuple[float, float]:
    """Return the CPU seconds of training, and the score."""
    import vmas  # noqa: F401 (imports are not timed)

    import touchline
    import touchline.manager

    started = time.process_time()
    trained = touchline.train(**touchline_arguments(algo, seed, folder))
    seconds = time.process_time() - started
    scored = touchline.evaluate(trained.model, episodes=EPISODES, n_envs=EPISODES, seed=1000 + seed)
    return seconds, scored.mean_reward


PROGRAMS = {"benchmarl": with_benchmarl, "touchline": with_touchline}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--algo", nargs="+", default=["qmix", "maddpg"])
    parser.add_argument("--sides", nargs="+", choices=PROGRAMS, default=list(PROGRAMS))
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--one", nargs=3, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.one:
        side, algo, seed = arguments.one
        with tempfile.TemporaryDirectory() as folder:
            print(json.dumps(PROGRAMS[side](algo, int(seed), folder)))
        raise SystemExit
    print(describe_machine())
    for algo in arguments.algo:
        for side in arguments.sides:
            rates = []
            for seed in arguments.seeds:
                printed, _ = run(__file__, "--one", side, algo, seed, OMP_NUM_THREADS="1")
                seconds, score = json.loads(printed.splitlines()[-1])
                rates.append(STEPS / seconds)
                print(f"{algo}, {side}, seed {seed}: {score:.3f}, {seconds:.1f} s", flush=True)
            print(f"{algo}, {side}: {np.median(rates):,.0f} steps a CPU second", flush=True)
