"""Touchline's speed beside its peers', as medians and ratios. Run it on an otherwise idle machine."""

import argparse
import os
import tempfile
from functools import cache

from harness import Trial, by_turns, describe_machine, run

THREADS = sorted({1, min(os.cpu_count() or 1, 8)})


def pong_env(rounds: int) -> None:
    contenders = {"Touchline": Trial("touchline_env"), "EnvPool": Trial("envpool_env"), "ALE": Trial("ale_env")}
    rates = by_turns("Pong env steps/s on one core", contenders, rounds)
    for peer in ("EnvPool", "ALE"):
        print(f"  -> {rates['Touchline'] / rates[peer]:.2f}x {peer}")


def _steady_state(algo: str, env: str, steps: tuple[int, int], rounds: int, *starts: int) -> None:
    """`steps` are ours and theirs. `starts` replaces a `learning_starts` that would only be waited out."""
    is_atari = "NoFrameskip" in env
    has_workers = is_atari and algo == "ppo"
    peers = {
        f"SB3, {threads} threads, {transport}": Trial("sb3_zoo", algo, env, steps[1], threads, transport, *starts)
        for threads in THREADS
        for transport in ["dummy", *["subproc"] * has_workers]
    }
    others = {"SBX": Trial("sbx_zoo", algo, env, steps[1], *starts)}
    title = f"{algo} on the Zoo's settings for {env}, steps/s in steady state"
    rates = by_turns(
        title, {"Touchline": Trial("touchline_zoo", algo, env, steps[0], *starts), **peers, **others}, rounds
    )
    ratios = [f"{rates['Touchline'] / max(rates[peer] for peer in peers):.2f}x SB3 at its best"]
    print("  ->", ", ".join([*ratios, *(f"{rates['Touchline'] / rates[name]:.2f}x {name}" for name in others)]))
    env_seconds = 1 / Trial("bare_env", env)() / (THREADS[-1] if has_workers else 1)
    product_seconds = Trial("arithmetic", algo, env, *starts)() / 1e3 / _matrix_rate()
    print(f"  -> the floor is {1e6 * env_seconds:.0f} µs of env and {1e6 * product_seconds:.0f} µs of products a step")


@cache
def _matrix_rate() -> float:
    return by_turns("GFLOP/s of a matrix product", {"all threads": Trial("matrix_rate", THREADS[-1])}, 1)["all threads"]


def cartpole(rounds: int) -> None:
    _steady_state("ppo", "CartPole-v1", (60_000, 15_000), rounds)


def hopper(rounds: int) -> None:
    _steady_state("ppo", "Hopper-v4", (8192, 3072), rounds)


def defaults(rounds: int) -> None:
    """The Zoo has no entry for this env, so it gets PPO's defaults and one env."""
    _steady_state("ppo", "InvertedPendulum-v5", (16_384, 8192), rounds)


def pong(rounds: int) -> None:
    _steady_state("ppo", "PongNoFrameskip-v4", (5120, 4096), rounds)


def dqn_cartpole(rounds: int) -> None:
    _steady_state("dqn", "CartPole-v1", (10_000, 5000), rounds)


def dqn_pong(rounds: int) -> None:
    _steady_state("dqn", "PongNoFrameskip-v4", (1000, 800), rounds, 200)


def sac_pendulum(rounds: int) -> None:
    _steady_state("sac", "Pendulum-v1", (1000, 500), rounds)


def scaling(rounds: int) -> None:
    envs = {f"{count} envs": Trial("touchline_scale", "ppo", "CartPole-v1", count, 1) for count in (8, 128, 1024)}
    by_turns("ppo on CartPole-v1 on one core, steps/s", envs, rounds)
    teams = {count: Trial("touchline_scale", "mappo", "mpe/simple_spread", 32, count) for count in (3, 10, 30)}
    by_turns(
        "mappo on spread on one core, agent steps/s", {f"{n} agents": lambda n=n: n * teams[n]() for n in teams}, rounds
    )


def cartpole_process(rounds: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        flags = ["--algo", "ppo", "--env", "CartPole-v1", "--seed", 0, "--device", "cpu", "-f", folder]
        caches, scores = [], set()

        def ours(cold: bool) -> float:
            if cold:
                caches.append(tempfile.mkdtemp(dir=folder))
            cache = {"TOUCHLINE_CACHE": caches[-1], "TORCHINDUCTOR_CACHE_DIR": caches[-1]}
            printed, seconds = run("-m", "touchline", "train", *flags, **cache)
            scores.update(line for line in printed.splitlines() if line.startswith("Score"))
            return seconds

        peers = {
            f"the Zoo, {n} threads": lambda n=n: run("-m", "rl_zoo3.train", *flags, "--num-threads", n)[1]
            for n in THREADS
        }
        contenders = {"Touchline, cold": lambda: ours(cold=True), "Touchline, warm": lambda: ours(cold=False)}
        seconds = by_turns("`train` on CartPole-v1, seconds for the whole process", contenders | peers, rounds)
    for name in contenders:
        print(f"  -> {name}: {min(seconds[peer] for peer in peers) / seconds[name]:.2f}x the Zoo at its best")
    print("  ->", *scores)


def refusal(rounds: int) -> None:
    def refuse() -> float:
        return run("-m", "touchline", "train", "-params", "gamma:2", "n_step:8", status=2)[1]

    contenders = {"bad settings": refuse, "import torch": lambda: run("-c", "import torch")[1]}
    by_turns("Seconds for the whole process", contenders, rounds)


def spread(rounds: int) -> None:
    """The official MAPPO code is not run. Timed on this kind of machine, it ran at 0.4 of SB3's rate on CartPole."""
    peers = {"SB3 on CartPole": Trial("sb3_zoo", "ppo", "CartPole-v1", 20_000, 1, "dummy")}
    peers["BenchMARL"] = Trial("benchmarl_rmappo", 16_000, THREADS[-1])
    title = "rmappo on spread with the official script's settings, steps/s in steady state"
    rates = by_turns(title, {"Touchline": Trial("touchline_rmappo", 48_000), **peers}, rounds)
    for peer in peers:
        print(f"  -> {rates['Touchline'] / rates[peer]:.2f}x {peer}")


def football_env(rounds: int) -> None:
    contenders = {"Touchline": Trial("touchline_football"), "gfootball": Trial("gfootball_football")}
    rates = by_turns("Football env steps/s on one core", contenders, rounds)
    print(f"  -> {rates['Touchline'] / rates['gfootball']:.2f}x gfootball's own wrappers")


_BESIDE_SB3 = (cartpole, hopper, defaults, pong, dqn_cartpole, dqn_pong, sac_pendulum, cartpole_process)
_OTHERS = (pong_env, spread, football_env, scaling, refusal)
WORKLOADS = {work.__name__.replace("_", "-"): work for work in (*_BESIDE_SB3, *_OTHERS)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=WORKLOADS, default=list(WORKLOADS))
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    print(describe_machine())
    for workload in arguments.only:
        WORKLOADS[workload](arguments.rounds)
