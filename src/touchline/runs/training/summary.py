"""Describes a run: the content of `summary.json`, and the lines that it prints at its start."""

from typing import Any

from touchline.algorithms import find_algorithm
from touchline.envs.adapters.global_state import critic_sees
from touchline.models.evaluation import Evaluation
from touchline.runs.storage.platform_facts import versions
from touchline.runs.storage.run_folder import FORMAT_VERSION
from touchline.runs.training.setup import Setup


def last_evaluation(setup: Setup) -> tuple[int, Evaluation] | None:
    """Return the step of the latest evaluation and its result, or None if there has been none."""
    if setup.evaluator is None:
        return None
    return next(reversed(setup.evaluator.history.items()), None)


def summarise(setup: Setup, status: str, seconds: float) -> dict[str, Any]:
    """Return the summary after `seconds` of training, without what the observers add to it."""
    spec = setup.spec
    pool = setup.loop.pool
    ranks = setup.loop.ranks
    steps = setup.loop.model.steps
    last = last_evaluation(setup)
    return {
        "format_version": FORMAT_VERSION,
        "status": status,
        "name": spec.options.name,
        "algo": spec.algo,
        "env": spec.recipe().name,
        "eval_env": None if spec.eval_env is None else spec.recipe(eval_env=True).name,
        "steps": steps,
        "seed": spec.options.seed,
        "wall_seconds": round(seconds, 3),
        "steps_per_second": round(steps / seconds, 1) if seconds else None,
        "last_evaluation": None if last is None else {"steps": last[0], **last[1].to_data()},
        "stopped_by": setup.callbacks.stopped_by,
        "exact": all(resume["exact"] for resume in setup.journal.resumes),
        "resumes": setup.journal.resumes,
        "worker_restarts": pool.restarts,
        "settings": spec.settings.origin,
        "policy": next(iter(setup.loop.model.policies.values())).settings.policy,
        "device": spec.options.device,
        "threads": spec.options.num_threads,
        "workers": pool.workers,
        "ranks": ranks.count,
        "exchange": spec.options.exchange if ranks.count > 1 else None,
        "mode": "compiled" if setup.loop.is_compiled else "eager",
        "acting": "compiled" if setup.loop.acts_natively else "eager",
        "action_masks": any(group.masked for group in pool.layout.groups.values()),
        "versions": versions(),
    }


def opening_lines(setup: Setup, summary: dict[str, Any]) -> str:
    """Return the lines that say what is about to be trained, and how."""
    action = f"Resuming at {summary['steps']:,} steps:" if summary["resumes"] else "Training"
    what = f"{summary['algo']} on {summary['env']}"
    masks = ", with the env's action masks" if summary["action_masks"] else ""
    lines = [
        f"{action} {what} into {setup.path}, with {summary['settings']}",
        f"seed {summary['seed']}, envs {setup.loop.n_envs}, workers {summary['workers']}, "
        f"threads {summary['threads']}, {summary['device']}, {summary['mode']}{masks}",
    ]
    if summary["ranks"] > 1:
        lines.append(
            f"{summary['ranks']} ranks, each with those workers and threads, exchange "
            f"{summary['exchange']}"
        )
    if summary["eval_env"] is not None:
        lines.append(f"evaluations are on {summary['eval_env']}")
    if setup.loop.contest is not None:
        lines.append(setup.loop.contest.describe())
    layout = setup.loop.layout
    if layout.is_team:
        groups = (f"{name} ({len(group.agents)})" for name, group in layout.groups.items())
        lines.append(f"policies (and their agents): {', '.join(groups)}")
        parties = setup.spec.parties(setup.loop.pool.layout)
        for party in parties:
            line = f"the critic sees {critic_sees(party.layout)}"
            if find_algorithm(party.spec.algo).algorithm.Network.reads_alive:
                line = "actions and values depend on all agents that share a policy"
            if party.side is not None or setup.spec.settings.sides:
                line = f"{', '.join(party.layout.sides)}: {party.spec.label}, and {line}"
            lines.append(line)
    return "\n".join(lines)
