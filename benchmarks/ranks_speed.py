"""Times two ranks on two cores against one on one, and projects that to a cluster.

The projection is checked against two hosts with a slow link between them, which needs root.
Run it on an idle machine.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from statistics import fmean, median

import numpy as np
from harness import describe_machine
from hosts import LoopbackLauncher, two_hosts

import touchline
from touchline.runs.ranks.places import launched_ranks

WORK = {
    "football": ("mappo", "football/academy_3_vs_1_with_keeper"),
    "pong": ("ppo", "PongNoFrameskip-v4"),
}
CLUSTER_DELAY = 50e-6  # one way, within a data centre
SLOW_LINK = {"delay": 5e-3, "bits_a_second": 5e8}
RESULT = "rounds:"


def measure(name: str, exchange: str, rounds: int) -> None:
    """Train as one rank, and print each round's phases and exchanges, after one to warm up."""
    core = int(os.environ.get("CORE", os.environ["RANK"]))
    os.sched_setaffinity(0, {sorted(os.sched_getaffinity(0))[core]})
    options = {"seed": 0, "device": "cpu", "verbose": 0, "eval_freq": 0, "exchange": exchange}
    with tempfile.TemporaryDirectory() as folder:
        options |= {"ranks": launched_ranks(), "log_folder": folder}
        manager = touchline.ExperimentManager(*WORK[name], **options)
        manager.setup_experiment()
        training = manager.training()
        loop = training.loop
        records = [{"collecting": 0.0, "learning": 0.0, "sums": [], "gatherings": []}]
        collect, conclude, wait = loop.collect, loop.conclude, loop.ranks._wait

        def timed_collect():
            started = time.perf_counter()
            progress = collect()
            records[-1]["collecting"] += time.perf_counter() - started
            return progress

        def noted_wait(start, tensor, *arguments):
            is_sum = tensor.is_floating_point()  # all that is gathered crosses as bytes
            records[-1]["sums" if is_sum else "gatherings"].append(tensor.nbytes)
            wait(start, tensor, *arguments)

        def timed_conclude(progress):
            started = time.thread_time()  # which leaves out the waits for exchanges
            conclude(progress)
            if progress.learned:
                records[-1]["learning"] = time.thread_time() - started
                records[-1] |= {"end": time.perf_counter(), "steps": progress.steps}
                records.append({"collecting": 0.0, "learning": 0.0, "sums": [], "gatherings": []})
                loop.finished = len(records) > rounds + 2
            return progress

        loop.collect, loop.conclude, loop.ranks._wait = timed_collect, timed_conclude, noted_wait
        training.run()
    # The second round ends with the run's first checkpoint, so it is left out too.
    timed = records[1:-1]
    for before, record in zip(timed, timed[1:], strict=False):  # noqa: RUF007
        record["rate"] = (record["steps"] - before["steps"]) / (record["end"] - before["end"])
        record["size"] = record["steps"] - before["steps"]
    print(RESULT, json.dumps({"exchange": training.spec.options.exchange, "rounds": timed[1:]}))


def on_ranks(starts, name: str, exchange: str, rounds: int) -> dict:
    """Return rank 0's result, with all ranks' times of collecting."""
    words = [sys.executable, __file__, "--measure", exchange, "--only", name, "--rounds", rounds]
    processes = [start(list(map(str, words)), stdout=subprocess.PIPE) for start in starts]
    results = [json.loads(each.communicate()[0].partition(RESULT)[2]) for each in processes]
    collecting = [each["collecting"] for result in results for each in result["rounds"]]
    rate = median(each["rate"] for each in results[0]["rounds"])
    summed = sum(median(each["rate"] for each in result["rounds"]) for result in results)
    return results[0] | {"collecting": collecting, "rate": rate, "summed_rates": summed}


def here(launcher: LoopbackLauncher, count: int, first_core: int = 0):
    def start(rank):
        variables = os.environ | launcher.variables(rank, count)
        variables |= {"OMP_NUM_THREADS": "1", "CORE": str(first_core + rank)}
        return lambda words, **options: subprocess.Popen(words, env=variables, text=True, **options)

    return [start(rank) for rank in range(count)]


def across(hosts):
    def start(rank):
        variables = {"MASTER_ADDR": hosts[0].address, "MASTER_PORT": "29500", "WORLD_SIZE": "2"}
        variables |= {"RANK": str(rank), "OMP_NUM_THREADS": "1"}
        return lambda words, **options: hosts[rank].start(*words, env=variables, **options)

    return [start(0), start(1)]


def projected_rate(two: dict, count: int, delay: float, bits_a_second: float, hop: float) -> float:
    """Return the steps a second of `count` ranks that each have the share of one of `two`.

    gloo passes data round a ring: 2 (count - 1) hops for a sum, and count - 1 for a gathering.
    A round waits for the slowest rank's envs, whose times are taken to be normal.
    """
    typical = sorted(two["rounds"], key=lambda each: len(each["gatherings"]))[0]
    slowest = np.random.default_rng(0).standard_normal((2000, count)).max(1).mean()
    seconds = fmean(two["collecting"]) + slowest * np.std(two["collecting"], ddof=1)
    seconds += median(each["learning"] for each in two["rounds"])
    for size in typical["sums"]:
        seconds += 2 * (count - 1) * (hop + delay + 8 * size / count / bits_a_second)
    for size in typical["gatherings"]:
        seconds += (count - 1) * (hop + delay + 8 * size / bits_a_second)
    return typical["size"] / 2 * count / seconds


def seconds_a_hop(launcher: LoopbackLauncher) -> float:
    """Time a sum of a few numbers between two processes here, which is two hops of software."""
    reading, writing = os.pipe()

    def sums() -> int:
        import torch
        import torch.distributed as dist

        dist.init_process_group("gloo")
        numbers = torch.zeros(3)
        times = []
        for _ in range(500):
            started = time.perf_counter()
            dist.all_reduce(numbers)
            times.append(time.perf_counter() - started)
        if dist.get_rank() == 0:
            os.write(writing, str(median(times) / 2).encode())
        return 0

    for pid in launcher.fork(2, sums, GLOO_SOCKET_IFNAME="lo"):
        os.waitpid(pid, 0)
    return float(os.read(reading, 100))


def report(name: str, launcher: LoopbackLauncher, hop: float, rounds: int) -> None:
    one = on_ranks(here(launcher, 1), name, "auto", rounds)
    two = on_ranks(here(launcher, 2), name, "auto", rounds)
    print(f"\n{name}: {one['rate']:.0f} steps/s on one rank, and {two['rate']:.0f} on two that")
    print(f"  exchange {two['exchange']}: {two['rate'] / one['rate']:.2f}x")
    # Cores may slow each other. Runs that exchange nothing show the most that ranks could gain.
    apart = on_ranks(here(launcher, 1) + here(launcher, 1, first_core=1), name, "auto", rounds)
    print(f"  two separate runs at once: {apart['summed_rates'] / one['rate']:.2f}x in all")
    if two["exchange"] != "gradients":  # as `auto` would on a cluster, with its larger batches
        two = on_ranks(here(launcher, 2), name, "gradients", rounds)
        print(f"  with gradients: {two['rate']:.0f} steps/s, {two['rate'] / one['rate']:.2f}x")
    last = two["rounds"][-1]
    print(
        f"  a rank's round of {last['size'] // 2} steps: {fmean(two['collecting']):.2f} s "
        f"+/- {np.std(two['collecting'], ddof=1):.2f} collecting, {last['learning']:.2f} s "
        f"learning, {len(last['sums'])} sums of {sum(last['sums']) / 1e6:.1f} MB in all"
    )
    for bits in (1e9, 1e10):
        rates = (projected_rate(two, count, CLUSTER_DELAY, bits, hop) for count in (16, 64, 256))
        listed = ", ".join(f"{rate:,.0f}" for rate in rates)
        print(f"  projected for 16, 64 and 256 ranks at {bits / 1e9:g} Gbit/s: {listed} steps/s")
    if os.geteuid() == 0:
        with two_hosts(**SLOW_LINK) as (hosts, _):
            slow = on_ranks(across(hosts), name, "gradients", max(rounds // 2, 2))
        expected = projected_rate(two, 2, hop=hop, **SLOW_LINK)
        print(f"  two hosts, {SLOW_LINK}: projected {expected:.0f}, measured {slow['rate']:.0f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=WORK, default=list(WORK))
    parser.add_argument("--rounds", type=int, default=5, help="of learning that are timed")
    parser.add_argument("--measure", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.measure:
        measure(arguments.only[0], arguments.measure, arguments.rounds)
    else:
        print(describe_machine())
        own_launcher = LoopbackLauncher()
        software = seconds_a_hop(own_launcher)
        print(f"A hop takes {software * 1e6:.0f} µs of software")
        for work in arguments.only:
            report(work, own_launcher, software, arguments.rounds)
