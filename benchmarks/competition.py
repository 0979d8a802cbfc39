"""Checks of learning against opponents and in self-play, with the built-in presets.

rps:       trains against a fixed rock, and counts the rounds won of 15.
tag:       self-play in simple_tag. Each side's last version must outdo its early ones.
tictactoe: self-play. It may lose at most 1% of 500 games against perfect play.
connect4:  self-play. It must win 99% of 500 against random, and 70% against a two-ply search.
football:  self-play, about two hours on two cores. It rates, plays early and built-in, and films.
"""

import argparse
import json
import time

from board_players import perfect, two_ply
from harness import describe_machine

import touchline
from touchline.models.locating import checkpoints_in


def rock(observation):
    return 0


def train(env, seed, arguments, algo="mappo", **settings):
    length = {"n_timesteps": arguments.steps} if arguments.steps else {}
    options = {"seed": seed, "device": "cpu", "verbose": 0, "log_folder": arguments.log_folder}
    if not arguments.all_cores:
        options |= {"num_threads": 1, "vec_env": "dummy"}
    started = time.process_time()
    run = touchline.train(arguments.algo or algo, env, **options | length | settings)
    seconds = time.process_time() - started
    print(f"\n{env}, seed {seed}: {run.summary['steps']:,} steps, {seconds:.0f} s of CPU")
    return run


def early_versions(run):
    """Return the files that `save_freq` kept, by their steps. Rolling checkpoints come and go."""
    files = checkpoints_in(run.path)
    return [(steps, file) for steps, file in files.items() if file.name.startswith("step-")]


def print_ratings(run):
    versions = json.loads((run.path / "ratings.json").read_text())["versions"]
    print("ratings:", ", ".join(f"{version['rating']:.1f}" for version in versions))


def rps(seed, arguments):
    run = train("pettingzoo/classic/rps-v2", seed, arguments, opponents={"player_1": rock})
    rounds = touchline.evaluate(run, episodes=10).mean_reward
    print(f"{rounds:g} of 15")
    return rounds == 15


def tag(seed, arguments):
    run = train("pettingzoo/mpe/simple_tag-v4", seed, arguments, self_play=True, save_freq=4_800)
    print_ratings(run)
    has_passed = True
    for steps, early in early_versions(run)[:2]:
        (pair,) = touchline.match([run, early], games=arguments.games, seed=seed).pairs
        # The early version against itself shows what each side earned before it had learned.
        (before,) = touchline.match([early, early], games=arguments.games, seed=seed).pairs
        low, high = pair.interval
        print(f"against step {steps:,}: score {pair.score:.0%} ({low:.0%} to {high:.0%})")
        for side, (last, _) in pair.returns.items():
            then = sum(before.returns[side]) / 2
            print(f"  {side}: the last version earns {last:.1f}, and the early one {then:.1f}")
            has_passed &= last > then
    return has_passed


def against(run, player, name, seed):
    """Play 500 games with the model's likeliest moves, half from each side."""
    (pair,) = touchline.match([run, player], games=500, seed=seed, deterministic=True).pairs
    print(f"against {name}: {pair.wins} wins, {pair.draws} draws, {pair.losses} losses")
    return pair


def tictactoe(seed, arguments):
    run = train("pettingzoo/classic/tictactoe-v3", seed, arguments, self_play=True)
    print_ratings(run)
    return against(run, perfect, "perfect play", seed).losses <= 5


def connect4(seed, arguments):
    run = train("pettingzoo/classic/connect_four-v3", seed, arguments, "ippo", self_play=True)
    print_ratings(run)
    beats_random = against(run, "random", "random", seed).wins >= 495
    return against(run, two_ply, "a two-ply search", seed).wins >= 350 and beats_random


def football(seed, arguments):
    few_games = {"games": 20, "rivals": 1}  # each takes 500 steps
    env = f"football/{arguments.scenario}"
    run = train(env, seed, arguments, self_play=few_games, save_freq=50_000)
    print_ratings(run)
    _, early = early_versions(run)[0]
    film = run.path / "self-play.gif"
    result = touchline.match([run, early, "builtin"], games=arguments.games, seed=seed, video=film)
    print(f"{result}\n\nVideo: {film}")
    return result.pairs[0].interval[0] > 0.5


if __name__ == "__main__":
    checks = {check.__name__: check for check in (rps, tag, tictactoe, connect4, football)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("check", choices=checks)
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--algo", help="in place of mappo, or of ippo for connect4")
    parser.add_argument("--steps", type=int, help="in place of the preset's own")
    parser.add_argument("--games", type=int, default=100, help="in each match")
    parser.add_argument("--scenario", default="1_vs_1_easy", help="football's")
    parser.add_argument("--all-cores", action="store_true", help="use workers and threads")
    parser.add_argument("--log-folder", default="logs/benchmarks")
    arguments = parser.parse_args()
    print(describe_machine())
    passed = [checks[arguments.check](seed, arguments) for seed in arguments.seeds]
    print(f"\n{sum(passed)} of {len(passed)} seeds pass")
    raise SystemExit(not all(passed))
