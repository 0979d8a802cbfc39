"""Where a run's time goes: `python phases.py ALGO ENV PRESET STEPS`.

The first two updates are left out.
"""

import sys
import tempfile
import time
from collections import Counter

import touchline


def measure(algo: str, env: str, preset: str, steps: str) -> None:
    seconds, marks = Counter(), []

    def timed(owner: object, method: str, phase: str) -> None:
        call = getattr(owner, method)

        def timed_call(*arguments: object) -> object:
            started = time.perf_counter()
            result = call(*arguments)
            seconds[phase] += time.perf_counter() - started
            if phase == "learning":
                marks.append((model.steps, time.perf_counter()))
                if len(marks) == 2:
                    seconds.clear()
            return result

        setattr(owner, method, timed_call)

    with tempfile.TemporaryDirectory() as folder:
        options = {
            "n_timesteps": int(float(steps)),
            "eval_freq": 0,
            "seed": 0,
            "verbose": 0,
            "log_folder": folder,
        }
        manager = touchline.ExperimentManager(algo, env, preset=preset, **options)
        model = manager.setup_experiment()
        loop = manager.training().loop
        timed(loop.pool, "step", "envs")
        for name, algorithm in loop.algorithm.learners.items():
            timed(algorithm, "act", "acting")
            timed(algorithm, "learn", "learning")
            timed(loop.feeds[name], "advance", "preparing observations")
        manager.learn(model)
    counted, total = (last - first for first, last in zip(marks[1], marks[-1], strict=True))
    seconds["the rest"] = total - seconds.total()
    parts = ", ".join(
        f"{phase} {1e6 * spent / counted:.0f}" for phase, spent in seconds.most_common()
    )
    print(f"{algo} on {env}, {preset}: {1e6 * total / counted:.0f} µs a step, of which {parts}")


if __name__ == "__main__":
    measure(*sys.argv[1:])
