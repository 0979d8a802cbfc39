"""Touchline's speed beside its peers', as medians and ratios. Run it on an idle machine."""

import argparse
import json
import os
import tempfile
from pathlib import Path

from clock import ON_CPU_TIME, Clock
from harness import Trial, by_turns, describe_machine, repeated, run

THREADS = sorted({1, min(os.cpu_count() or 1, 8)})
FAST_ENVS = (
    "CartPole-v1",
    "Acrobot-v1",
    "Pendulum-v1",
    "LunarLander-v3",
    "BipedalWalker-v3",
    "Hopper-v4",
    "HalfCheetah-v4",
    "Walker2d-v4",
)


def pong_env(rounds: int) -> None:
    names = {"Touchline": "touchline_env", "EnvPool": "envpool_env", "ALE": "ale_env"}
    rates = by_turns(
        "Pong env steps/s on one core",
        {who: Trial(name, 2000, rounds) for who, name in names.items()},
    )
    for peer in ("EnvPool", "ALE"):
        print(f"  -> {rates['Touchline'] / rates[peer]:.2f}x {peer}")


def _beside_sb3(algo: str, env: str, turn: int, rounds: int, *starts: int) -> None:
    """`starts` replaces a `learning_starts` that would only be waited out."""
    has_workers, work = "NoFrameskip" in env and algo == "ppo", (turn, rounds, algo, env)
    peers = {
        f"SB3, {threads} threads, {transport}": Trial("sb3_zoo", *work, threads, transport, *starts)
        for threads in THREADS
        for transport in ["dummy", *["subproc"] * has_workers]
    }
    contenders = {
        "Touchline": Trial("touchline_zoo", *work, *starts),
        **peers,
        "SBX": Trial("sbx_zoo", *work, *starts),
    }
    if "NoFrameskip" not in env:  # Atari is never compiled
        list(Trial("touchline_zoo", turn, 0, algo, env, *starts))  # fills the compile cache
        contenders["Touchline, eager"] = Trial("touchline_eager", *work)
    steps = Clock(turn, rounds).steps
    title = f"{algo} on the Zoo's settings for {env}: steps/s, and the process for {steps:,} steps"
    rates = by_turns(title, contenders)
    ours, best = rates["Touchline"], max(rates[peer] for peer in peers)
    print(f"  -> {ours / best:.2f}x SB3 at its best, {ours / rates['SBX']:.2f}x SBX")
    workers = THREADS[-1] if has_workers else 1
    floor = run(Path(__file__).with_name("floor.py"), algo, env, THREADS[-1], workers, *starts)[
        0
    ].splitlines()[-1]
    print(f"  -> a step's floor is {floor}", flush=True)


def cartpole(rounds: int) -> None:
    _beside_sb3("ppo", "CartPole-v1", 4096, rounds)


def hopper(rounds: int) -> None:
    _beside_sb3("ppo", "Hopper-v4", 1024, rounds)


def defaults(rounds: int) -> None:
    """The Zoo has no entry for this env, so it gets PPO's defaults and one env."""
    _beside_sb3("ppo", "InvertedPendulum-v5", 2048, rounds)


def pong(rounds: int) -> None:
    _beside_sb3("ppo", "PongNoFrameskip-v4", 1024, rounds)


def dqn_cartpole(rounds: int) -> None:
    _beside_sb3("dqn", "CartPole-v1", 1024, rounds)


def dqn_pong(rounds: int) -> None:
    _beside_sb3("dqn", "PongNoFrameskip-v4", 120, rounds, 200)


def sac_pendulum(rounds: int) -> None:
    _beside_sb3("sac", "Pendulum-v1", 150, rounds)


def _beside_rltools(algo: str, turn: int, rounds: int, envs: list[str]) -> None:
    ours = {f"Touchline, {env}": Trial("touchline_small", turn, rounds, algo, env) for env in envs}
    peer = Trial("rltools_small", turn, rounds, algo, "Pendulum-v1")
    title = f"{algo} on RLtools' settings for Pendulum, steps/s on one thread"
    rates = by_turns(title, {**ours, "RLtools": peer})
    for name in ours:
        print(f"  -> {name}: {rates[name] / rates['RLtools']:.2f}x RLtools")


def rltools_sac(rounds: int) -> None:
    _beside_rltools("sac", 1000, rounds, ["Pendulum-v1"])


def rltools_ppo(rounds: int) -> None:
    _beside_rltools("ppo", 16_384, rounds, ["Pendulum-v1", "envpool/Pendulum-v1"])


def _beside_contrib(algo: str, env: str, turn: int, rounds: int, **others: Trial) -> None:
    """SBX has no TRPO and no ARS, so the peer is sb3-contrib alone. Both have one thread."""
    work = (turn, rounds, algo, env)
    ours = {"Touchline": Trial("touchline_contrib", *work), **others}
    peer = Trial("sb3_zoo", *work, 1, "dummy")
    rates = by_turns(f"{algo} on the Zoo's settings for {env}: steps/s", ours | {"contrib": peer})
    for name in ours:
        print(f"  -> {name}: {rates['contrib'] / rates[name]:.2f} of sb3-contrib's time")


def trpo(rounds: int) -> None:
    _beside_contrib("trpo", "CartPole-v1", 2048, rounds)
    _beside_contrib("trpo", "Pendulum-v1", 2048, rounds)


def ars(rounds: int) -> None:
    """The Zoo's entries have one env, and Touchline's presets two."""
    for env in ("CartPole-v1", "Swimmer-v4"):
        side_by_side = Trial("touchline_contrib", 4000, rounds, "ars", env, 2)
        _beside_contrib("ars", env, 4000, rounds, **{"Touchline, 2 envs": side_by_side})


def crossq(rounds: int) -> None:
    _beside_contrib("crossq", "Pendulum-v1", 80, rounds)


def fast_envpool(rounds: int) -> None:
    """Set each env of the fast preset beside EnvPool's version of it, both on one thread."""
    options = {"preset": "fast", "num_threads": 1}
    single = json.dumps(options | {"vec_env": "dummy"})
    pooled = json.dumps(options | {"env_kwargs": {"num_threads": 1}})
    for env in FAST_ENVS:
        work = ("any_touchline", 8192, rounds, "ppo")
        contenders = {
            "Gymnasium": Trial(*work, env, single),
            "EnvPool": Trial(*work, f"envpool/{env}", pooled),
        }
        rates = by_turns(f"ppo on {env} with the fast preset, steps/s", contenders)
        print(f"  -> EnvPool gives {rates['EnvPool'] / rates['Gymnasium']:.2f}x", flush=True)


def scaling(rounds: int) -> None:
    envs = {
        f"{n} envs": Trial("touchline_scale", 16_384, rounds, "ppo", "CartPole-v1", n, 1)
        for n in (8, 128, 1024)
    }
    by_turns("ppo on CartPole-v1 on one core, steps/s", envs)
    teams = {
        n: Trial("touchline_scale", 1024, rounds, "mappo", "mpe/simple_spread", 32, n)
        for n in (3, 10, 30)
    }
    rates = by_turns(
        "mappo on spread on one core, steps/s", {f"{n} agents": trial for n, trial in teams.items()}
    )
    print("  -> agent steps/s:", ", ".join(f"{n * rates[f'{n} agents']:,.0f}" for n in teams))


def cartpole_process(rounds: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        flags = [
            "--algo",
            "ppo",
            "--env",
            "CartPole-v1",
            "--seed",
            0,
            "--device",
            "cpu",
            "-f",
            folder,
        ]
        caches, scores = [], set()

        def ours(cold: bool) -> float:
            if cold:
                caches.append(tempfile.mkdtemp(dir=folder))
            cache = {"TOUCHLINE_CACHE": caches[-1]}
            printed, seconds = run("-m", "touchline", "train", *flags, **cache)
            scores.update(line for line in printed.splitlines() if line.startswith("Score"))
            return seconds

        peers = {
            f"the Zoo, {n} threads": lambda n=n: run(
                "-m", "rl_zoo3.train", *flags, "--num-threads", n
            )[1]
            for n in THREADS
        }
        contenders = {
            "Touchline, cold": lambda: ours(cold=True),
            "Touchline, warm": lambda: ours(cold=False),
        }
        turns = {name: repeated(measure, rounds) for name, measure in (contenders | peers).items()}
        seconds = by_turns("`train` on CartPole-v1, seconds for the whole process", turns)
    for name in contenders:
        best = min(seconds[peer] for peer in peers)
        print(f"  -> {name}: {best / seconds[name]:.2f}x the Zoo at its best")
    print("  ->", *scores)


def spread(rounds: int) -> None:
    """The official MAPPO code is not run.

    Timed on this kind of machine, it ran at 0.4 of SB3's rate on CartPole.
    """
    peers = {"SB3 on CartPole": Trial("sb3_zoo", 4096, rounds, "ppo", "CartPole-v1", 1, "dummy")}
    peers["BenchMARL"] = Trial("benchmarl_rmappo", 3200, rounds, THREADS[-1])
    title = "rmappo on spread with the official script's settings, steps/s in steady state"
    rates = by_turns(title, {"Touchline": Trial("touchline_rmappo", 9600, rounds), **peers})
    for peer in peers:
        print(f"  -> {rates['Touchline'] / rates[peer]:.2f}x {peer}")


def football_env(rounds: int) -> None:
    contenders = {
        "Touchline": Trial("touchline_football", 500, rounds),
        "gfootball": Trial("gfootball_football", 500, rounds),
    }
    rates = by_turns("Football env steps/s on one core", contenders)
    print(f"  -> {rates['Touchline'] / rates['gfootball']:.2f}x gfootball's own wrappers")


_BESIDE_SB3 = (
    cartpole,
    hopper,
    defaults,
    pong,
    dqn_cartpole,
    dqn_pong,
    sac_pendulum,
    trpo,
    ars,
    crossq,
    cartpole_process,
)
_OTHERS = (rltools_sac, rltools_ppo, pong_env, spread, football_env, fast_envpool, scaling)
WORKLOADS = {work.__name__.replace("_", "-"): work for work in (*_BESIDE_SB3, *_OTHERS)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=WORKLOADS, default=list(WORKLOADS))
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument(
        "--cpu-time", action="store_true", help="for contenders of one thread on a busy machine"
    )
    arguments = parser.parse_args()
    if arguments.cpu_time:
        os.environ[ON_CPU_TIME] = "1"
    print(describe_machine())
    for workload in arguments.only:
        WORKLOADS[workload](arguments.rounds)
