"""Touchline's speed on a GPU, with and without CUDA graphs, beside SB3's on the same card."""

import argparse

import torch
from harness import Trial, by_turns, describe_machine

PONG = "PongNoFrameskip-v4"
# The algorithm, the env, the steps in a turn, and a `learning_starts` in place of a long wait.
ZOO_ENTRIES = {
    "ppo-pong": ("ppo", PONG, 2048, ""),
    "dqn-pong": ("dqn", PONG, 600, 200),
    "sac-pendulum": ("sac", "Pendulum-v1", 200, ""),
    "ppo-cartpole": ("ppo", "CartPole-v1", 4096, ""),
}


def zoo_entry(name: str, rounds: int) -> None:
    algo, env, turn, learning_starts = ZOO_ENTRIES[name]
    work = (turn, rounds, algo, env)
    transport = "subproc" if name == "ppo-pong" else "dummy"
    contenders = {
        "Touchline, eager": Trial("touchline_gpu", *work, "off", learning_starts),
        "Touchline, graphs": Trial("touchline_gpu", *work, "on", learning_starts),
        "SB3": Trial("sb3_gpu", *work, transport, learning_starts),
    }
    rates = by_turns(f"{algo} on the Zoo's settings for {env}, steps/s", contenders)
    eager, graphs, sb3 = rates.values()
    print(f"  -> {eager / sb3:.2f}x SB3, and {graphs / sb3:.2f}x with graphs", flush=True)


def gpu_preset(rounds: int) -> None:
    contenders = {
        "Touchline, eager": Trial("touchline_gpu_preset", 16_384, rounds, "off"),
        "Touchline, graphs": Trial("touchline_gpu_preset", 16_384, rounds, "on"),
    }
    by_turns(f"ppo with the gpu preset on {PONG}, steps/s", contenders)


if __name__ == "__main__":
    workloads = [*ZOO_ENTRIES, "preset"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=workloads, default=workloads)
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    print(f"{describe_machine()}, {torch.cuda.get_device_name()}, torch {torch.__version__}")
    for workload in arguments.only:
        if workload == "preset":
            gpu_preset(arguments.rounds)
        else:
            zoo_entry(workload, arguments.rounds)
