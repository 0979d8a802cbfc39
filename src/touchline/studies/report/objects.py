"""Gives different envs different names, and puts callback objects among a run's settings."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

from touchline.runs.identity.work import Mark
from touchline.studies.report.records import Record

_SHOWN_OF_A_DIGEST = 8

Digests = dict[str, set[str]]  # those that were found under each label


def told_apart(runs: Sequence[Record]) -> tuple[list[Record], list[str]]:
    """The runs, with `env` and `settings` equal only where they are known to be the same, and remarks."""
    envs = _by_label(_env_of(run) for run in runs)
    paths = _by_label(Mark(run.env, _factory_of(run)) for run in runs)
    callbacks = _by_label(mark for run in runs if run.identity for mark in run.identity.callbacks)
    namesakes = Counter(run.env for run in runs)
    named, remarks = [], []
    for run in runs:
        env = _shown(_env_of(run), envs)
        if run.identity and not run.identity.env_is_known and namesakes[run.env] > 1:
            env = f"{run.env} of {run.path}"
            remarks.append(f"{run.path} stands alone, as its record does not say which env it had.")
        elif env == run.env and len(paths.get(run.env, ())) > 1:
            env = _factory_of(run) or env
        given = [_shown(mark, callbacks) for mark in run.identity.callbacks] if run.identity else []
        named.append(
            replace(run, env=env, settings=run.settings | {"callbacks": ", ".join(given) or None})
        )
    remarks += [
        f"Runs of {label} are kept apart, as its code or data differed between them."
        for label, digests in (*envs.items(), *callbacks.items())
        if len(digests) > 1
    ]
    return named, remarks


def _env_of(run: Record) -> Mark:
    return Mark(run.env, run.identity.env.digest if run.identity else None)


def _factory_of(run: Record) -> str | None:
    return run.identity.source["factory"] if run.identity else None


def _by_label(marks: Iterable[Mark]) -> Digests:
    digests = defaultdict(set)
    for label, digest in marks:
        if digest is not None:
            digests[label].add(digest)
    return digests


def _shown(mark: Mark, digests: Digests) -> str:
    """One without a digest goes with the others of its label, unless they differ among themselves."""
    is_ambiguous = len(digests.get(mark.label, ())) > 1
    return (
        f"{mark.label} #{mark.digest[:_SHOWN_OF_A_DIGEST]}"
        if mark.digest and is_ambiguous
        else mark.label
    )
