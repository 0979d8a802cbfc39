"""The least that a step can cost: `python floor.py ALGO ENV THREADS WORKERS [LEARNING_STARTS]`."""

import sys
import tempfile
import time
from importlib.util import find_spec
from pathlib import Path


def zoo_settings(algo: str, learning_starts: str) -> dict[str, object]:
    """The options with which Touchline reads the Zoo's own file."""
    zoo_file = Path(find_spec("rl_zoo3").origin).parent / "hyperparams" / f"{algo}.yml"
    return {
        "conf_file": zoo_file,
        "hyperparams": {"learning_starts": int(learning_starts)} if learning_starts else {},
    }


def matrix_rate(threads: str) -> float:
    """In GFLOP/s."""
    import torch

    torch.set_num_threads(int(threads))
    square, started = torch.randn(512, 512), time.perf_counter()
    for _ in range(400):
        square @ square
    return 400 * 2 * 512**3 / (time.perf_counter() - started) / 1e9


def arithmetic(algo: str, env: str, learning_starts: str) -> float:
    """The MFLOP of matrix products and convolutions that learning takes for each step."""
    from torch.utils.flop_counter import FlopCounterMode

    import touchline

    with tempfile.TemporaryDirectory() as folder:
        options = {
            "log_folder": folder,
            "eval_freq": 0,
            "compile": "off",
            "device": "cpu",
            "vec_env": "dummy",
        }
        manager = touchline.ExperimentManager(
            algo, env, **zoo_settings(algo, learning_starts), **options
        )
        manager.setup_experiment()
        loop, marks = manager.training().loop, [0]
        (algorithm,) = loop.algorithm.learners.values()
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

    made = EnvRecipe(
        env, wrappers=(("touchline.envs.AtariWrapper", {}),) if "NoFrameskip" in env else ()
    ).factory()()
    made.reset(seed=0)
    actions = [made.action_space.sample() for _ in range(2000)]
    started = time.perf_counter()
    for action in actions:
        if any(made.step(action)[2:4]):
            made.reset()
    return len(actions) / (time.perf_counter() - started)


def main(algo: str, env: str, threads: str, workers: str, learning_starts: str = "") -> None:
    rate = matrix_rate(threads)
    of_env, of_products = (
        1e6 / bare_env(env) / int(workers),
        1e3 * arithmetic(algo, env, learning_starts) / rate,
    )
    print(f"{of_env:.0f} µs of env and {of_products:.0f} µs of products, at {rate:.0f} GFLOP/s")


if __name__ == "__main__":
    main(*sys.argv[1:])
