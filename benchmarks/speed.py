"""Touchline's speed beside its peers', as medians and ratios. Run it on an otherwise idle machine."""

import argparse
import os
import tempfile

from harness import by_turns, describe_machine, run, trial

THREADS = sorted({1, min(os.cpu_count() or 1, 8)})


def pong_env(rounds: int) -> None:
    contenders = {"Touchline": trial("touchline_env"), "EnvPool": trial("envpool_env"), "ALE": trial("ale_env")}
    rates = by_turns("Pong env steps/s on one core", contenders, rounds)
    for peer in ("EnvPool", "ALE"):
        print(f"  -> {rates['Touchline'] / rates[peer]:.2f}x {peer}")


def _steady_state(
    algo: str, env: str, steps: tuple[int, int], transports: list[str], rounds: int, *starts: int
) -> None:
    """`steps` are ours and theirs. `starts` replaces a `learning_starts` that would only be waited out."""
    peers = {
        f"SB3, {threads} threads, {transport}": trial("sb3_zoo", algo, env, steps[1], threads, transport, *starts)
        for threads in THREADS
        for transport in transports
    }
    title = f"{algo} on the Zoo's settings for {env}, steps/s in steady state"
    rates = by_turns(title, {"Touchline": trial("touchline_zoo", algo, env, steps[0], *starts), **peers}, rounds)
    print(f"  -> {rates['Touchline'] / max(rates[peer] for peer in peers):.2f}x SB3 at its best")


def cartpole(rounds: int) -> None:
    _steady_state("ppo", "CartPole-v1", (100_000, 20_000), ["dummy"], rounds)


def pong(rounds: int) -> None:
    _steady_state("ppo", "PongNoFrameskip-v4", (5120, 5120), ["dummy", "subproc"], rounds)


def dqn_cartpole(rounds: int) -> None:
    _steady_state("dqn", "CartPole-v1", (20_000, 5000), ["dummy"], rounds)


def dqn_pong(rounds: int) -> None:
    _steady_state("dqn", "PongNoFrameskip-v4", (1500, 1000), ["dummy"], rounds, 200)


def sac_pendulum(rounds: int) -> None:
    _steady_state("sac", "Pendulum-v1", (1200, 600), ["dummy"], rounds)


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


def spread(rounds: int) -> None:
    """The official MAPPO code is not run. Timed on this kind of machine, it ran at 0.4 of SB3's rate on CartPole."""
    peers = {"SB3 on CartPole": trial("sb3_zoo", "ppo", "CartPole-v1", 20_000, 1, "dummy")}
    peers["BenchMARL"] = trial("benchmarl_rmappo", 16_000, THREADS[-1])
    title = "rmappo on spread with the official script's settings, steps/s in steady state"
    rates = by_turns(title, {"Touchline": trial("touchline_rmappo", 48_000), **peers}, rounds)
    for peer in peers:
        print(f"  -> {rates['Touchline'] / rates[peer]:.2f}x {peer}")


def football_env(rounds: int) -> None:
    contenders = {"Touchline": trial("touchline_football"), "gfootball": trial("gfootball_football")}
    rates = by_turns("Football env steps/s on one core", contenders, rounds)
    print(f"  -> {rates['Touchline'] / rates['gfootball']:.2f}x gfootball's own wrappers")


WORKLOADS = {
    work.__name__.replace("_", "-"): work
    for work in (pong_env, cartpole, cartpole_process, pong, spread, football_env, dqn_cartpole, dqn_pong, sac_pendulum)
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=WORKLOADS, default=list(WORKLOADS))
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    print(describe_machine())
    for workload in arguments.only:
        WORKLOADS[workload](arguments.rounds)
