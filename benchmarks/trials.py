"""The contenders of speed.py: `python trials.py NAME TURN ROUNDS ARGUMENTS`.

Each ticks a clock as it works.
"""

import hashlib
import json
import os
import random
import sys
import tempfile
from argparse import Namespace
from collections.abc import Callable
from dataclasses import replace

import numpy as np
from clock import Clock
from floor import zoo_settings
from harness import WEIGHTS

N_ENVS = 8
SCENARIO = "academy_3_vs_1_with_keeper"
FOOTBALL = {"representation": "simple115v2", "rewards": "scoring,checkpoints"}

# RLtools' own settings for Pendulum. Its source has, as ours does, two hidden layers, two critics,
# a learned temperature, and at each step one update of the critics, their targets and the actor.
# Unlike ours, its PPO does not clip gradients, and it writes no logs.
SMALL_NETWORK = {"net_arch": [64, 64], "activation_fn": "ReLU"}
AS_IN_RLTOOLS = {
    "sac": {"batch_size": 100, "learning_starts": 100, "ent_coef": "auto_0.5"},
    "ppo": {"n_envs": 4, "n_steps": 1024, "batch_size": 256, "n_epochs": 2, "gamma": 0.9}
    | {"use_sde": False, "sde_sample_freq": -1, "ent_coef": 0.01, "learning_rate": 1e-3},
}


def _play_pong(clock: Clock, step: Callable[[np.ndarray], object]) -> None:
    actions = np.random.default_rng(0).integers(
        6, size=(clock.steps // N_ENVS, N_ENVS), dtype=np.int32
    )
    for count, batch in enumerate(actions, start=1):
        step(batch)
        clock.tick(count * N_ENVS)


def _keep_to_one_core() -> None:
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})


# All three give one 84x84 grey frame a step, with no-ops, FIRE, a skip of 4, max-pooling, lives
# and clipping.
def touchline_env(clock: Clock) -> None:
    _keep_to_one_core()
    import ale_py  # noqa: F401
    import gymnasium as gym

    from touchline.envs import AtariWrapper, Pool

    with Pool(lambda: AtariWrapper(gym.make("PongNoFrameskip-v4")), N_ENVS, seed=0) as pool:
        _play_pong(clock, pool.step)


def envpool_env(clock: Clock) -> None:
    _keep_to_one_core()
    import envpool

    options = {
        "stack_num": 1,
        "episodic_life": True,
        "reward_clip": True,
        "repeat_action_probability": 0.0,
    }
    envs = envpool.make_gymnasium("Pong-v5", num_envs=N_ENVS, num_threads=1, seed=0, **options)
    envs.reset()
    _play_pong(clock, envs.step)


def ale_env(clock: Clock) -> None:
    _keep_to_one_core()
    from ale_py.vector_env import AtariVectorEnv

    options = {
        "stack_num": 1,
        "episodic_life": True,
        "reward_clipping": True,
        "repeat_action_probability": 0.0,
    }
    envs = AtariVectorEnv("pong", N_ENVS, num_threads=1, **options)
    envs.reset(seed=0)
    _play_pong(clock, envs.step)


def _train(clock: Clock, algo: str, env: str, **options: object) -> None:
    """An ordinary run, with all of its logging."""
    import touchline

    with tempfile.TemporaryDirectory() as folder:
        options = {
            "n_timesteps": clock.steps,
            "eval_freq": 0,
            "seed": 0,
            "verbose": 0,
            "device": "cpu",
        } | options
        manager = touchline.ExperimentManager(algo, env, log_folder=folder, **options)
        model = manager.setup_experiment()
        (algorithm,) = manager.training().loop.algorithm.learners.values()
        update = algorithm.learn

        def timed_update(progress: float) -> dict[str, float]:
            clock.tick(model.steps)
            return update(progress)

        algorithm.learn = timed_update
        manager.learn(model)


def any_touchline(clock: Clock, algo: str, env: str, options: str) -> None:
    """The start of a usual run, by calls that every release has. `options` is JSON."""
    import touchline

    class Ticker:
        needs_infos = False

        def on_step(self, progress) -> bool:
            if progress.learned:
                clock.tick(progress.steps)
            return not (progress.learned and progress.steps >= clock.steps)

    with tempfile.TemporaryDirectory() as folder:
        quiet = {"eval_freq": 0, "seed": 0, "verbose": 0, "device": "cpu", "log_folder": folder}
        run = touchline.train(algo, env, callbacks=[Ticker()], **quiet, **json.loads(options))
    weights = (each for policy in run.model.policies.values() for each in policy.parameters())
    digest = hashlib.sha256(b"".join(each.detach().numpy().tobytes() for each in weights))
    print(f"\n{WEIGHTS}{run.summary['mode']} {digest.hexdigest()[:8]}")


def touchline_zoo(clock: Clock, algo: str, env: str, learning_starts: str = "") -> None:
    mode = "off" if "NoFrameskip" in env else "on"  # as `auto` chooses for the entry's whole length
    _train(clock, algo, env, compile=mode, **zoo_settings(algo, learning_starts))


def touchline_eager(clock: Clock, algo: str, env: str) -> None:
    _train(clock, algo, env, compile="off", **zoo_settings(algo, ""))


def touchline_contrib(clock: Clock, algo: str, env: str, n_envs: str = "") -> None:
    """Compiled, as `auto` chooses for the entry's whole length, and on one thread."""
    options = zoo_settings(algo, "") | ({"n_envs": int(n_envs)} if n_envs else {})
    _train(clock, algo, env, compile="on", num_threads=1, vec_env="dummy", **options)


def touchline_small(clock: Clock, algo: str, env: str) -> None:
    settings = AS_IN_RLTOOLS[algo] | {"policy_kwargs": SMALL_NETWORK}
    options = {"env_kwargs": {"num_threads": 1}} if "envpool" in env else {"vec_env": "dummy"}
    _train(clock, algo, env, compile="on", num_threads=1, **settings, **options)


def rltools_small(clock: Clock, algo: str, env: str) -> None:
    """RLtools builds itself at first use, against the system's BLAS. One thread is its quickest."""
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    import gymnasium as gym
    import rltools

    def make_env() -> gym.Env:
        return gym.wrappers.RescaleAction(gym.make(env), -1, 1)  # the only range that it takes

    ours = AS_IN_RLTOOLS[algo]
    options = {"enable_evaluation": False, "interface_name": "touchline"}
    if algo == "sac":
        module = rltools.SAC(make_env, STEP_LIMIT=100_000, **options)
        steps_in_a_call = 1
    else:
        module = rltools.PPO(
            make_env,
            N_ENVIRONMENTS=ours["n_envs"],
            ON_POLICY_RUNNER_STEPS_PER_ENV=ours["n_steps"],
            BATCH_SIZE=ours["batch_size"],
            N_EPOCHS=ours["n_epochs"],
            GAMMA=ours["gamma"],
            TOTAL_STEP_LIMIT=10_000_000,
            **options,
        )
        steps_in_a_call = ours["n_envs"] * ours["n_steps"]
    state = module.State(0)
    for steps in range(steps_in_a_call, clock.steps + 1, steps_in_a_call):
        assert not state.step(), "RLtools has reached its limit of steps"
        clock.tick(steps)


def touchline_gpu(
    clock: Clock, algo: str, env: str, graphs: str, learning_starts: str = ""
) -> None:
    _train(clock, algo, env, device="cuda", compile=graphs, **zoo_settings(algo, learning_starts))


def touchline_gpu_preset(clock: Clock, graphs: str) -> None:
    _train(clock, "ppo", "PongNoFrameskip-v4", device="cuda", compile=graphs, preset="gpu")


def sb3_gpu(clock: Clock, algo: str, env: str, vec_env: str, learning_starts: str = "") -> None:
    sb3_zoo(clock, algo, env, "1", vec_env, learning_starts, device="cuda")


def touchline_scale(clock: Clock, algo: str, env: str, n_envs: str, agents: str) -> None:
    """Rollouts of 16 steps, each learned from as one batch."""
    settings = {"n_envs": int(n_envs), "n_steps": 16, "batch_size": None, "n_epochs": 4}
    settings |= {"env_kwargs": {"N": int(agents)}} if algo == "mappo" else {}
    _train(clock, algo, env, hyperparams=settings, compile="off", num_threads=1)


def touchline_rmappo(clock: Clock) -> None:
    _train(clock, "rmappo", "mpe/simple_spread", preset="paper")


def benchmarl_rmappo(clock: Clock, threads: str) -> None:
    """As near to the same settings as it goes, on VMAS's spread, which is batched too."""
    import torch
    from benchmarl.algorithms import MappoConfig
    from benchmarl.environments import VmasTask
    from benchmarl.experiment import Callback, Experiment, ExperimentConfig
    from benchmarl.models import GruConfig, MlpConfig, SequenceModelConfig

    class Ticker(Callback):
        def on_batch_collected(self, *_: object) -> None:
            clock.tick(experiment.total_frames)

    def network() -> SequenceModelConfig:
        mlp = replace(MlpConfig.get_from_yaml(), num_cells=[64])
        return SequenceModelConfig(
            [mlp, replace(GruConfig.get_from_yaml(), hidden_size=64, mlp_num_cells=[])], [64]
        )

    torch.set_num_threads(int(threads))
    task = VmasTask.SIMPLE_SPREAD.get_from_yaml()
    task.config["max_steps"] = 25
    sizes = {"n_envs_per_worker": 128, "collected_frames_per_batch": 3200, "minibatch_size": 3200}
    learning = {
        f"on_policy_{name}": value for name, value in (sizes | {"n_minibatch_iters": 10}).items()
    }
    with tempfile.TemporaryDirectory() as folder:
        quiet = {"evaluation": False, "loggers": [], "create_json": False, "save_folder": folder}
        config = replace(
            ExperimentConfig.get_from_yaml(),
            max_n_frames=clock.steps,
            prefer_continuous_actions=False,
            **learning,
            **quiet,
        )
        experiment = Experiment(task, MappoConfig.get_from_yaml(), network(), 0, config, network())
        experiment.callbacks = [
            Ticker()
        ]  # afterwards, since it pickles those that it is built with
        experiment.run()


def _play_football(clock: Clock, step: Callable[[list[int]], object]) -> None:
    for count, chosen in enumerate(
        np.random.default_rng(0).integers(19, size=(clock.steps, 3)).tolist(), start=1
    ):
        step(chosen)
        clock.tick(count)


# Both play 3 vs 1 at random, resets included, on the same build of the engine.
def touchline_football(clock: Clock) -> None:
    _keep_to_one_core()
    from touchline.envs import Pool

    with Pool(f"football/{SCENARIO}", seed=0, env_kwargs=FOOTBALL) as pool:
        _play_football(
            clock,
            lambda chosen: pool.step({a: [c] for a, c in zip(pool.agents, chosen, strict=True)}),
        )


def gfootball_football(clock: Clock) -> None:
    _keep_to_one_core()
    from gfootball.env import create_environment

    random.seed(0)
    env = create_environment(SCENARIO, number_of_left_players_agent_controls=3, **FOOTBALL)
    env.reset()
    _play_football(clock, lambda chosen: env.step(chosen)[2] and env.reset())


def sbx_zoo(clock: Clock, algo: str, env: str, learning_starts: str = "") -> None:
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
    sb3_zoo(clock, algo, env, "1", "dummy", learning_starts)


def sb3_zoo(
    clock: Clock,
    algo: str,
    env: str,
    threads: str,
    vec_env: str,
    learning_starts: str = "",
    device: str = "cpu",
) -> None:
    """The model that the Zoo builds from that file, with nothing printed and no curves."""
    import rl_zoo3.import_envs  # noqa: F401
    import torch
    from rl_zoo3.exp_manager import ExperimentManager

    torch.set_num_threads(int(threads))
    with tempfile.TemporaryDirectory() as folder:
        options = {
            "n_timesteps": clock.steps,
            "eval_freq": -1,
            "seed": 0,
            "verbose": 0,
            "device": device,
        }
        options["hyperparams"] = (
            {"learning_starts": int(learning_starts)} if learning_starts else None
        )
        manager = ExperimentManager(
            Namespace(), algo, env, folder, vec_env_type=vec_env, log_interval=-1, **options
        )
        model, _ = manager.setup_experiment()
        method = "_do_one_update" if algo == "ars" else "train"
        update = getattr(model, method)

        def timed_update(*arguments: object, **sizes: int) -> None:
            clock.tick(model.num_timesteps)
            update(*arguments, **sizes)

        setattr(model, method, timed_update)
        manager.learn(model)


if __name__ == "__main__":
    globals()[sys.argv[1]](Clock(*sys.argv[2:4]), *sys.argv[4:])
