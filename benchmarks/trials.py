"""Single measurements: `python trials.py NAME ARGUMENTS` prints the peak memory in MB, and then steps a second.

Start-up is left out of the rate. Worker processes count in the memory, by their share of what they have in common.
"""

import os
import random
import sys
import tempfile
import threading
import time
from argparse import Namespace
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import psutil

N_ENVS = 8
WARM_UP_ROLLOUTS = 2
SCENARIO = "academy_3_vs_1_with_keeper"
FOOTBALL = {"representation": "simple115v2", "rewards": "scoring,checkpoints"}


def _pong_rate(step: Callable[[np.ndarray], object]) -> float:
    actions = np.random.default_rng(0).integers(6, size=(1300, N_ENVS), dtype=np.int32)
    for batch in actions[:50]:
        step(batch)
    started = time.perf_counter()
    for batch in actions[50:]:
        step(batch)
    return actions[50:].size / (time.perf_counter() - started)


def _keep_to_one_core() -> None:
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})


# All three give one 84x84 grey frame a step, with no-ops, FIRE, a skip of 4, max-pooling, lives and clipping.
def touchline_env() -> float:
    _keep_to_one_core()
    import ale_py  # noqa: F401
    import gymnasium as gym

    from touchline.envs import AtariWrapper, Pool

    with Pool(lambda: AtariWrapper(gym.make("PongNoFrameskip-v4")), N_ENVS, seed=0) as pool:
        return _pong_rate(pool.step)


def envpool_env() -> float:
    _keep_to_one_core()
    import envpool

    options = {"stack_num": 1, "episodic_life": True, "reward_clip": True, "repeat_action_probability": 0.0}
    envs = envpool.make_gymnasium("Pong-v5", num_envs=N_ENVS, num_threads=1, seed=0, **options)
    envs.reset()
    return _pong_rate(envs.step)


def ale_env() -> float:
    _keep_to_one_core()
    from ale_py.vector_env import AtariVectorEnv

    options = {"stack_num": 1, "episodic_life": True, "reward_clipping": True, "repeat_action_probability": 0.0}
    envs = AtariVectorEnv("pong", N_ENVS, num_threads=1, **options)
    envs.reset(seed=0)
    return _pong_rate(envs.step)


def _steady_rate(marks: list[tuple[int, float]]) -> float:
    """From (steps, time) at the end of each update."""
    (first_steps, first_time), (last_steps, last_time) = marks[WARM_UP_ROLLOUTS - 1], marks[-1]
    return (last_steps - first_steps) / (last_time - first_time)


def _training_rate(algo: str, env: str, steps: str, **options: object) -> float:
    """An ordinary run, with all of its logging."""
    import touchline

    with tempfile.TemporaryDirectory() as folder:
        options |= {"n_timesteps": int(steps), "eval_freq": 0, "seed": 0, "verbose": 0, "device": "cpu"}
        manager = touchline.ExperimentManager(algo, env, log_folder=folder, **options)
        model = manager.setup_experiment()
        (algorithm,) = manager.training().loop.algorithms.values()
        marks, update = [], algorithm.learn

        def timed_update(done: float) -> dict[str, float]:
            figures = update(done)
            if algorithm.updaters[0].count:
                marks.append((model.steps, time.perf_counter()))
            return figures

        algorithm.learn = timed_update
        manager.learn(model)
    return _steady_rate(marks)


def touchline_zoo(algo: str, env: str, steps: str, learning_starts: str = "") -> float:
    """On the Zoo's own settings file."""
    zoo_file = Path(find_spec("rl_zoo3").origin).parent / "hyperparams" / f"{algo}.yml"
    changes = {"learning_starts": int(learning_starts)} if learning_starts else {}
    mode = "off" if "NoFrameskip" in env else "on"  # as `auto` chooses for the entry's whole length
    return _training_rate(algo, env, steps, conf_file=zoo_file, hyperparams=changes, compile=mode)


def touchline_scale(algo: str, env: str, n_envs: str, agents: str) -> float:
    """Rollouts of 16 steps, each learned from as one batch."""
    settings = {"n_envs": int(n_envs), "n_steps": 16, "batch_size": None, "n_epochs": 4}
    settings |= {"env_kwargs": {"N": int(agents)}} if algo == "mappo" else {}
    steps = 16 * int(n_envs) * max(4096 // int(n_envs) // int(agents), 5)
    return _training_rate(algo, env, str(steps), hyperparams=settings, compile="off", num_threads=1)


def matrix_rate(threads: str) -> float:
    """In GFLOP/s."""
    import torch

    torch.set_num_threads(int(threads))
    square, started = torch.randn(512, 512), time.perf_counter()
    for _ in range(400):
        square @ square
    return 400 * 2 * 512**3 / (time.perf_counter() - started) / 1e9


def arithmetic(algo: str, env: str, learning_starts: str = "") -> float:
    """The MFLOP of matrix products and convolutions that learning takes for each step."""
    from torch.utils.flop_counter import FlopCounterMode

    import touchline

    zoo_file = Path(find_spec("rl_zoo3").origin).parent / "hyperparams" / f"{algo}.yml"
    changes = {"learning_starts": int(learning_starts)} if learning_starts else {}
    with tempfile.TemporaryDirectory() as folder:
        options = {"log_folder": folder, "eval_freq": 0, "compile": "off", "device": "cpu", "vec_env": "dummy"}
        manager = touchline.ExperimentManager(algo, env, conf_file=zoo_file, hyperparams=changes, **options)
        manager.setup_experiment()
        loop, marks = manager.training().loop, [0]
        (algorithm,) = loop.algorithms.values()
        while True:
            algorithm.act()
            loop.pool.step()
            loop.model.steps += loop.pool.n_envs
            algorithm.record(loop.feeds["agent"].advance())
            if algorithm.ready:
                with FlopCounterMode(display=False) as counter:
                    algorithm.learn(0)
                marks.append(loop.model.steps)
                if algorithm.updaters[0].count:
                    return counter.get_total_flops() / (marks[-1] - marks[-2]) / 1e6


def bare_env(env: str) -> float:
    """One core's steps a second, with nothing around the env but Atari's preprocessing."""
    from touchline.envs.recipe import EnvRecipe

    made = EnvRecipe(env, wrappers=(("touchline.envs.AtariWrapper", {}),) if "NoFrameskip" in env else ()).factory()()
    made.reset(seed=0)
    actions = [made.action_space.sample() for _ in range(2000)]
    started = time.perf_counter()
    for action in actions:
        if any(made.step(action)[2:4]):
            made.reset()
    return len(actions) / (time.perf_counter() - started)


def touchline_rmappo(steps: str) -> float:
    return _training_rate("rmappo", "mpe/simple_spread", steps, preset="paper")


def benchmarl_rmappo(steps: str, threads: str) -> float:
    """As near to the same settings as it goes, on VMAS's spread, which is batched too."""
    import torch
    from benchmarl.algorithms import MappoConfig
    from benchmarl.environments import VmasTask
    from benchmarl.experiment import Callback, Experiment, ExperimentConfig
    from benchmarl.models import GruConfig, MlpConfig, SequenceModelConfig

    marks = []

    class Clock(Callback):
        def on_train_end(self, *_: object) -> None:
            marks.append((experiment.total_frames, time.perf_counter()))

    def network() -> SequenceModelConfig:
        mlp = replace(MlpConfig.get_from_yaml(), num_cells=[64])
        return SequenceModelConfig([mlp, replace(GruConfig.get_from_yaml(), hidden_size=64, mlp_num_cells=[])], [64])

    torch.set_num_threads(int(threads))
    task = VmasTask.SIMPLE_SPREAD.get_from_yaml()
    task.config["max_steps"] = 25
    sizes = {"n_envs_per_worker": 128, "collected_frames_per_batch": 3200, "minibatch_size": 3200}
    learning = {f"on_policy_{name}": value for name, value in (sizes | {"n_minibatch_iters": 10}).items()}
    with tempfile.TemporaryDirectory() as folder:
        quiet = {"evaluation": False, "loggers": [], "create_json": False, "save_folder": folder}
        config = replace(
            ExperimentConfig.get_from_yaml(),
            max_n_frames=int(steps),
            prefer_continuous_actions=False,
            **learning,
            **quiet,
        )
        experiment = Experiment(task, MappoConfig.get_from_yaml(), network(), 0, config, network())
        experiment.callbacks = [Clock()]  # afterwards, since it pickles those that it is built with
        experiment.run()
    return _steady_rate(marks)


def _football_rate(step: Callable[[list[int]], object]) -> float:
    actions = np.random.default_rng(0).integers(19, size=(2000, 3)).tolist()
    started = time.perf_counter()
    for chosen in actions:
        step(chosen)
    return len(actions) / (time.perf_counter() - started)


# Both play 3 vs 1 at random, resets included, on the same build of the engine.
def touchline_football() -> float:
    _keep_to_one_core()
    from touchline.envs import Pool

    with Pool(f"football/{SCENARIO}", seed=0, env_kwargs=FOOTBALL) as pool:
        return _football_rate(lambda chosen: pool.step({a: [c] for a, c in zip(pool.agents, chosen, strict=True)}))


def gfootball_football() -> float:
    _keep_to_one_core()
    from gfootball.env import create_environment

    random.seed(0)
    env = create_environment(SCENARIO, number_of_left_players_agent_controls=3, **FOOTBALL)
    env.reset()
    return _football_rate(lambda chosen: env.step(chosen)[2] and env.reset())


def sbx_zoo(algo: str, env: str, steps: str, learning_starts: str = "") -> float:
    """SBX in the Zoo, as its README sets that up."""
    import flax.linen
    import rl_zoo3
    import sbx

    def build(**settings: object) -> object:
        network = settings.get("policy_kwargs", {})
        if "activation_fn" in network:  # these entries name torch's ReLU
            network["activation_fn"] = flax.linen.relu
        return getattr(sbx, algo.upper())(**settings)

    rl_zoo3.ALGOS[algo] = build
    return sb3_zoo(algo, env, steps, "1", "dummy", learning_starts)


def sb3_zoo(algo: str, env: str, steps: str, threads: str, vec_env: str, learning_starts: str = "") -> float:
    """The model that the Zoo builds from that file, with nothing printed and no curves."""
    import rl_zoo3.import_envs  # noqa: F401
    import torch
    from rl_zoo3.exp_manager import ExperimentManager

    torch.set_num_threads(int(threads))
    with tempfile.TemporaryDirectory() as folder:
        options = {"n_timesteps": int(steps), "eval_freq": -1, "seed": 0, "verbose": 0, "device": "cpu"}
        options["hyperparams"] = {"learning_starts": int(learning_starts)} if learning_starts else None
        manager = ExperimentManager(Namespace(), algo, env, folder, vec_env_type=vec_env, log_interval=-1, **options)
        model, _ = manager.setup_experiment()
        marks, update = [], model.train

        def timed_update(**sizes: int) -> None:
            update(**sizes)
            marks.append((model.num_timesteps, time.perf_counter()))

        model.train = timed_update
        manager.learn(model)
    return _steady_rate(marks)


if __name__ == "__main__":
    sizes, is_done = [0], threading.Event()

    def watch_memory() -> None:
        while not is_done.wait(2):
            with suppress(psutil.Error):
                family = [psutil.Process(), *psutil.Process().children()]
                sizes.append(sum(process.memory_full_info().pss for process in family))

    threading.Thread(target=watch_memory, daemon=True).start()
    result = globals()[sys.argv[1]](*sys.argv[2:])
    print(max(sizes) / 2**20, result)
