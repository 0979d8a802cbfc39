"""Single measurements of steps a second: `python trials.py NAME ARGUMENTS`. Start-up is left out of each."""

import os
import sys
import tempfile
import time
from argparse import Namespace
from collections.abc import Callable

import numpy as np

N_ENVS = 8
WARM_UP_ROLLOUTS = 2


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


def touchline_ppo(env: str, steps: str) -> float:
    """An ordinary run on the Zoo's own settings file, with all of its logging. The times come from its curves."""
    from importlib.util import find_spec
    from pathlib import Path

    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    import touchline

    zoo_file = Path(find_spec("rl_zoo3").origin).parent / "hyperparams" / "ppo.yml"
    with tempfile.TemporaryDirectory() as folder:
        options = {"n_timesteps": int(steps), "eval_freq": 0, "seed": 0, "verbose": 0, "device": "cpu"}
        run = touchline.train("ppo", env, conf_file=zoo_file, log_folder=folder, **options)
        points = EventAccumulator(str(run.path)).Reload().Scalars("time/fps")
    return _steady_rate([(point.step, point.wall_time) for point in points])


def sb3_ppo(env: str, steps: str, threads: str, vec_env: str) -> float:
    """The model that the Zoo builds from that file, with nothing printed and no curves."""
    import rl_zoo3.import_envs  # noqa: F401
    import torch
    from rl_zoo3.exp_manager import ExperimentManager

    torch.set_num_threads(int(threads))
    with tempfile.TemporaryDirectory() as folder:
        options = {"n_timesteps": int(steps), "eval_freq": -1, "seed": 0, "verbose": 0, "device": "cpu"}
        manager = ExperimentManager(Namespace(), "ppo", env, folder, vec_env_type=vec_env, log_interval=-1, **options)
        model, _ = manager.setup_experiment()
        marks, update = [], model.train

        def timed_update() -> None:
            update()
            marks.append((model.num_timesteps, time.perf_counter()))

        model.train = timed_update
        manager.learn(model)
    return _steady_rate(marks)


if __name__ == "__main__":
    print(globals()[sys.argv[1]](*sys.argv[2:]))
