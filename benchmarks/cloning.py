"""Clones a LunarLander teacher, and fine-tunes each clone with PPO on its usual settings.

    python benchmarks/cloning.py [--env ENV] [--teacher RUN] [--seeds 0 1 2] [--without-critic]

Each seed records its own demonstrations. The teacher, the clone and the fine-tuned model are scored
on the same 100 episodes, which no recording has seen. The fine-tuning is also evaluated after each
of its rollouts, where a collapse would show.
"""

import argparse
import tempfile
import time
from pathlib import Path
from statistics import fmean

import touchline

ENVS = ["LunarLander-v3", "LunarLanderContinuous-v3"]
ROLLOUT = 16 * 1024  # steps, in PPO's preset
SCORING = {"episodes": 100, "seed": 1000}


class Watch:
    """Notes each rollout's evaluation, and the mean score of the episodes that it learned from."""

    def __init__(self):
        self.evaluations = []
        self.in_training = []
        self._rewards = []

    def on_step(self, progress):
        self._rewards += [episode.reward for episode in progress.episodes]
        if progress.evaluation is not None:
            self.evaluations.append(progress.evaluation.mean_reward)
            self.in_training.append(fmean(self._rewards))
            self._rewards = []


def score(model):
    return touchline.evaluate(model, **SCORING).mean_reward


def listed(scores):
    return " ".join(f"{each:.0f}" for each in scores)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--env", choices=ENVS, default=ENVS[0])
    parser.add_argument("--teacher", help="a run. Unset, PPO trains one with the seed 100")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--episodes", type=int, default=50, help="to record")
    parser.add_argument("--rollouts", type=int, default=8, help="of fine-tuning")
    parser.add_argument("--without-critic", action="store_true", help="clone with vf_coef: 0")
    arguments = parser.parse_args()
    env = arguments.env
    changes = {"vf_coef": 0, "normalize_values": False} if arguments.without_critic else {}

    with tempfile.TemporaryDirectory() as folder:
        usual = {"log_folder": folder, "verbose": 0, "num_threads": 1, "vec_env": "dummy"}
        teacher = arguments.teacher or touchline.train("ppo", env, seed=100, eval_freq=0, **usual)
        teachers_score = score(teacher)
        print(f"teacher: {teachers_score:.1f}", flush=True)
        for seed in arguments.seeds:
            dataset = touchline.record(teacher, Path(folder, f"{seed}"), arguments.episodes, seed)
            started = time.process_time()
            clone = touchline.train(
                "bc", env, demonstrations=dataset, seed=seed, eval_freq=0, **usual, **changes
            )
            seconds = time.process_time() - started
            cloned = score(clone)
            print(
                f"seed {seed}: {dataset.steps:,} steps cloned in {seconds:.1f} s of CPU; "
                f"clone {cloned:.1f}, {cloned / teachers_score:.1%} of the teacher"
            )
            watch = Watch()
            tuned = touchline.train(
                "ppo",
                env,
                trained_agent=clone,
                seed=seed,
                n_timesteps=arguments.rollouts * ROLLOUT,
                eval_freq=ROLLOUT,
                eval_episodes=20,
                n_eval_envs=10,
                callbacks=[watch],
                **usual,
            )
            print(f"  evaluations after each rollout: {listed(watch.evaluations)}")
            print(f"  training episodes in each: {listed(watch.in_training)}")
            print(f"  fine-tuned: {score(tuned):.1f}", flush=True)


if __name__ == "__main__":
    main()
