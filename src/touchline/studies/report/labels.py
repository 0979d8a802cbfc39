"""Give different envs, algorithms and callback objects different labels."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

from touchline.algorithms.protocol.record import label_of
from touchline.runs.identity.marks import Mark
from touchline.studies.report.records import Record

_SHOWN_OF_A_DIGEST = 8


class _Labels:
    """The digests that were found under each label of one kind of object."""

    def __init__(self, marks: Iterable[Mark | None]) -> None:
        self._digests = defaultdict[str, set[str]](set)
        for mark in marks:
            if mark is not None and mark.digest is not None:
                self._digests[mark.label].add(mark.digest)

    @property
    def ambiguous(self) -> list[str]:
        """The labels that stand for more than one object."""
        return [label for label, digests in self._digests.items() if len(digests) > 1]

    def shown(self, mark: Mark) -> str:
        """Return the mark's label, with the start of its digest if the label is ambiguous."""
        if mark.digest and len(self._digests[mark.label]) > 1:
            return f"{mark.label} #{mark.digest[:_SHOWN_OF_A_DIGEST]}"
        return mark.label


def told_apart(runs: Sequence[Record]) -> tuple[list[Record], list[str]]:
    """Relabel the runs, and return them with remarks on those that were kept apart.

    Afterwards `algo`, `env` and `settings` are equal only where they are known to be the same.
    Callback objects and the evaluation env are put among the settings.
    """
    algo_labels = _short_names({run.algo for run in runs})
    algorithms = _Labels(_algorithm_of(run, algo_labels) for run in runs)
    envs = _Labels(_env_of(run) for run in runs)
    factories = _Labels(Mark(run.env, _factory_of(run)) for run in runs)
    eval_envs = _Labels(_eval_env_of(run) for run in runs)
    callbacks = _Labels(mark for run in runs for mark in _callbacks_of(run))
    datasets = _Labels(run.identity.demonstrations for run in runs if run.identity)
    runs_of_env = Counter(run.env for run in runs)

    relabelled = []
    remarks = []
    for run in runs:
        env = envs.shown(_env_of(run))
        if run.identity and not run.identity.env_is_known and runs_of_env[run.env] > 1:
            env = f"{run.env} of {run.path}"
            remarks.append(f"{run.path} stands alone, as its record does not say which env it had.")
        elif env == run.env and run.env in factories.ambiguous:
            env = _factory_of(run) or env

        settings = dict(run.settings)
        settings["callbacks"] = ", ".join(map(callbacks.shown, _callbacks_of(run))) or None
        if eval_env := _eval_env_of(run):
            settings["eval_env"] = eval_envs.shown(eval_env)
        if run.identity and run.identity.demonstrations:
            settings["demonstrations"] = datasets.shown(run.identity.demonstrations)
        algo = algorithms.shown(_algorithm_of(run, algo_labels))
        relabelled.append(replace(run, algo=algo, env=env, settings=settings))

    for labels in (algorithms, envs, eval_envs, callbacks, datasets):
        for label in labels.ambiguous:
            remarks.append(
                f"Runs of {label} are kept apart, as its code or data differed between them."
            )
    return relabelled, remarks


def _short_names(algos: set[str]) -> dict[str, str]:
    """Call `module:Name` just `Name`, unless another algorithm has that name too."""
    short = {algo: label_of(algo) for algo in algos}
    uses = Counter(short.values())
    return {algo: name if uses[name] == 1 else algo for algo, name in short.items()}


def _algorithm_of(run: Record, algo_labels: dict[str, str]) -> Mark:
    mark = run.identity.algorithm if run.identity else None
    return Mark(algo_labels[run.algo], mark.digest if mark else None)


def _env_of(run: Record) -> Mark:
    return Mark(run.env, run.identity.env.digest if run.identity else None)


def _factory_of(run: Record) -> str | None:
    return run.identity.source["factory"] if run.identity else None


def _eval_env_of(run: Record) -> Mark | None:
    return run.identity.eval_env if run.identity else None


def _callbacks_of(run: Record) -> tuple[Mark, ...]:
    return run.identity.callbacks if run.identity else ()
