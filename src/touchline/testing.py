"""Checks for the author of an algorithm: that it resumes exactly, and that all drivers agree."""

import logging
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from logging.handlers import BufferingHandler
from pathlib import Path
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor

from touchline.algorithms import admit, find_algorithm
from touchline.base.errors import InputError
from touchline.callbacks import Callback
from touchline.manager import ExperimentManager, Run, resume
from touchline.models.loading import load
from touchline.models.model import Model

__all__ = ["Check", "CheckFailed", "Verdict", "check_algorithm"]

_USUAL_ROUNDS = 5
_USUAL_ROUNDS_OF_REPLAY = 20
_FEWEST_ROUNDS = 4
_MOST_STEPS = 100_000
_REPLAY_WARM_UP = 100
# Drivers round differently, which moves a weight by far less than this share of what it learned.
_TOLERANCE = 0.02
_SET_BY_THE_CHECK = ("n_timesteps", "callbacks", "compile", "save_freq", "log_folder", "eval_freq")

Outcome = Literal["ok", "failed", "skipped"]


@dataclass(frozen=True)
class Check:
    """One finding: its `name`, its `outcome` ("ok", "failed" or "skipped") and the `detail`."""

    name: str
    outcome: Outcome
    detail: str = ""


@dataclass(frozen=True)
class Verdict:
    """What `check_algorithm` found. `verdict["resumes"]` gives one of its `checks` by name."""

    checks: list[Check]

    @property
    def passed(self) -> bool:
        """Whether no check failed."""
        return all(check.outcome != "failed" for check in self.checks)

    def __getitem__(self, name: str) -> Check:
        return {check.name: check for check in self.checks}[name]

    def __str__(self) -> str:
        lines = (f"{check.outcome:<9}{check.name:<10}{check.detail}" for check in self.checks)
        return "\n".join(line.rstrip() for line in lines)


class CheckFailed(AssertionError):
    """A check failed. `verdict` has all findings."""

    def __init__(self, verdict: Verdict) -> None:
        super().__init__(f"\n{verdict}")
        self.verdict = verdict


def check_algorithm(
    algo: Any, env: Any, *, rounds: int | None = None, drivers: bool = True, **options: Any
) -> Verdict:
    """Train an algorithm for a few rounds several times over, in a temporary folder, and compare.

    Args:
        algo: a class, or "module:Class".
        env: an id, or a function that makes an env.
        rounds: of learning, in each run. Unset, 5, or 20 with a replay.
        drivers: whether to compare the drivers, for which the update is compiled.
        options: any of `train`'s. Small ones, such as `n_steps=32`, make the check quick.

    Returns:
        The findings, which are "learns", "repeats", "resumes", "loads", "compiled" and "graphs".

    Raises:
        CheckFailed: if any of them failed.
    """
    for key in options.keys() & _SET_BY_THE_CHECK:
        raise InputError(f"check_algorithm chooses {key} itself.")
    if rounds is not None and rounds < _FEWEST_ROUNDS:
        raise InputError(f"check_algorithm needs {_FEWEST_ROUNDS} rounds or more.")
    with tempfile.TemporaryDirectory() as folder:
        trial = _Trial(algo, env, Path(folder), options)
        verdict = Verdict(list(trial.checks(rounds, drivers)))
    if not verdict.passed:
        raise CheckFailed(verdict)
    return verdict


class _Interrupted(Exception):
    pass


class _Witness(Callback):
    """Writes down the logged metrics, and the steps at which the weights changed."""

    needs_infos = False

    def __init__(self, most_rounds: int | None = None, interrupt_at: int | None = None) -> None:
        self.metrics: dict[str, float] = {}
        self.rounds: list[int] = []
        self._most_rounds = most_rounds
        self._interrupt_at = interrupt_at

    def on_start(self, run: Any) -> None:
        super().on_start(run)
        self.first_weights = self._weights = _weights_of(run.model)
        self._first_parts = _weights_by_part(run.model)

    def unchanged_parts(self) -> list[str]:
        """Name the parts of the networks whose weights are as they were at the start."""
        now = _weights_by_part(self.run.model)
        return [name for name, first in self._first_parts.items() if torch.equal(first, now[name])]

    def on_step(self, progress: Any) -> bool:
        if self._interrupt_at is not None and progress.steps > self._interrupt_at:
            raise _Interrupted
        for name, value in progress.figures.items():
            if name.startswith("train/"):
                self.metrics[f"{name} at step {progress.steps}"] = value
        if progress.learned:
            weights = _weights_of(self.run.model)
            if not torch.equal(weights, self._weights):
                self.rounds.append(progress.steps)
            self._weights = weights
        return len(self.rounds) != self._most_rounds

    def state_dict(self) -> dict[str, Any]:
        return {"metrics": self.metrics}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.metrics = state["metrics"]


class _Trial:
    """The runs of one algorithm on one env, each in a folder of its own."""

    def __init__(self, algo: Any, env: Any, folder: Path, options: dict[str, Any]) -> None:
        self._algo = admit(algo)
        self._env = env
        self._folder = folder
        self._options: dict[str, Any] = {"seed": 0, "device": "cpu", "num_threads": 1, "verbose": 0}
        if find_algorithm(self._algo).traits.replay:
            self._options["learning_starts"] = _REPLAY_WARM_UP
        self._options |= options

    def checks(self, wanted: int | None, drivers: bool) -> Iterator[Check]:
        has_replay = find_algorithm(self._algo).traits.replay
        wanted = wanted or (_USUAL_ROUNDS_OF_REPLAY if has_replay else _USUAL_ROUNDS)
        scout = _Witness(most_rounds=wanted)
        self._train(scout, _MOST_STEPS)
        rounds = scout.rounds
        if len(rounds) < wanted:
            detail = f"its network changed {len(rounds)} times in {_MOST_STEPS:,} steps"
            yield Check("learns", "failed", detail)
            return
        if idle := [updater.name for updater in self._updaters if not updater.count]:
            detail = f"{', '.join(idle)} made no update in {wanted} rounds, and would go unchecked"
            yield Check("learns", "failed", f"{detail}. Raise rounds=, or change the settings.")
            return
        detail = f"{wanted} rounds in {rounds[-1]:,} steps"
        if unchanged := scout.unchanged_parts():
            detail += f"; these never changed: {', '.join(unchanged)}"
        yield Check("learns", "ok", detail)

        witness = _Witness()
        unbroken = self._train(witness, rounds[-1])
        repeats = self._check_repeating(unbroken, witness, rounds[-1])
        yield repeats
        yield self._check_loading(unbroken)
        if repeats.outcome == "failed":
            yield Check("resumes", "skipped", "a run that does not repeat cannot be compared")
            return
        yield self._check_resuming(unbroken, witness, rounds, scout.run.n_envs)
        if drivers:
            yield self._check_driver("compiled", "cpu", rounds[1])
            yield self._check_driver("graphs", "cuda", rounds[-1])

    def _check_repeating(self, first: Run, first_witness: _Witness, total: int) -> Check:
        witness = _Witness()
        second = self._train(witness, total)
        if difference := _difference(first, first_witness, second, witness):
            advice = "Draw from self.generator, and keep no state in the class or the module"
            return Check("repeats", "failed", f"with the same seed, {difference}. {advice}.")
        return Check("repeats", "ok", "the same seed gives the same weights")

    def _check_loading(self, run: Run) -> Check:
        try:
            loaded = load(run.path, trust=self._options.get("trust", ()))
        except InputError as error:
            return Check("loads", "failed", f"{error} A network is built from its spec alone.")
        space = run.model.observation_space
        space.seed(0)
        observation = space.sample()
        with suppress(InputError):  # a model may need masks, or the sample may not be finite
            ours, _ = run.model.predict(observation)
            theirs, _ = loaded.predict(observation)
            if repr(ours) != repr(theirs):
                advice = "Keep all that the network learns in parameters or buffers."
                return Check("loads", "failed", f"the loaded model acts otherwise. {advice}")
            if fault := _fault_of_module(loaded, observation, theirs):
                return Check("loads", "failed", fault)
        return Check("loads", "ok", "the model's file gives the same policy")

    def _check_resuming(
        self, unbroken: Run, its_witness: _Witness, rounds: list[int], n_envs: int
    ) -> Check:
        # One stop is just after a round of learning, and the other as far from one as can be.
        between = (rounds[2] + rounds[3]) // 2 // n_envs * n_envs
        for stop in (rounds[1], between):
            interrupter = _Witness(interrupt_at=stop)
            with suppress(_Interrupted):
                self._train(interrupter, rounds[-1], save_freq=stop)
            witness = _Witness()
            envs = {"env": self._env, "eval_env": self._options.get("eval_env")}
            functions: Any = {key: env for key, env in envs.items() if callable(env)}
            resumed = resume(interrupter.run.path, callbacks=[witness], verbose=0, **functions)
            faults = list(resumed.summary["resumes"][-1]["reasons"])
            if difference := _difference(unbroken, its_witness, resumed, witness):
                faults.append(difference)
            if faults:
                advice = "Keep state in attributes, as plain data, batches, or objects that the "
                advice += "constructor makes"
                return Check(
                    "resumes", "failed", f"from step {stop}: {'; '.join(faults)}. {advice}."
                )
        return Check("resumes", "ok", f"exactly, from steps {rounds[1]:,} and {between:,}")

    def _check_driver(self, name: str, device: str, total: int) -> Check:
        if device == "cuda" and not torch.cuda.is_available():
            return Check(name, "skipped", "there is no GPU")
        witness = _Witness()
        eager = _weights_of(self._train(witness, total, device=device).model)
        fast_witness = _Witness()
        with _collecting_warnings() as warnings:
            fast = self._train(fast_witness, total, device=device, compile="on")
        learned = (eager - witness.first_weights).abs().mean()
        apart = float((_weights_of(fast.model) - eager).abs().mean() / learned)
        if not apart <= _TOLERANCE:
            advice = "A loss must depend only on its batch, its coefficients and weights."
            detail = f"its weights differ by {apart:.0%} of what was learned. {advice}"
            return Check(name, "failed", detail)
        for key, value in witness.metrics.items():
            is_a_loss = key.partition(" ")[0].endswith("loss")
            other = fast_witness.metrics.get(key, float("nan"))
            if is_a_loss and not abs(value - other) <= _TOLERANCE * max(abs(value), 0.1):
                return Check(name, "failed", f"{key} is {other:g}, and {value:g} eagerly")
        obstacles = [text for text in warnings if "without" in text]
        if fast.summary["mode"] != "compiled" or obstacles:
            return Check(name, "skipped", " ".join(obstacles) or "it has no updater")
        return Check(name, "ok", f"the eager update, to {apart:.0e} of what was learned")

    def _train(self, witness: _Witness, total: int, **changes: Any) -> Run:
        fixed = {"compile": "off", "eval_freq": 0, "log_folder": os.fspath(self._folder)}
        options: dict[str, Any] = self._options | fixed | changes
        options |= {"n_timesteps": total, "callbacks": [witness]}
        manager = ExperimentManager(self._algo, self._env, **options)
        manager.setup_experiment()
        training = manager.training()
        self._updaters = training.loop.updaters
        training.run()
        return Run(training.path, training.model, training.summary())


def _fault_of_module(model: Model, observation: Any, action: Any) -> str | None:
    """Say how `likeliest`, which exports use, differs from `choose` on an array observation."""
    if not isinstance(observation, np.ndarray):
        return None
    try:
        module = model.module()
        result = module(torch.tensor(observation)[None])
    except InputError as error:
        return str(error)
    actions = result[0] if module.initial_state(1) else result
    parts_of = module.action_format.parts_of
    for tensor, part in zip(parts_of(actions), parts_of(action), strict=True):
        exported = tensor.detach().numpy()
        if exported.shape != (1, *np.shape(part)) or not np.allclose(exported[0], part, atol=1e-4):
            return f"`likeliest` gives {exported.tolist()}, where `choose` gives {[part.tolist()]}."
    return None


def _weights_of(model: Model) -> Tensor:
    weights = [weight for policy in model.policies.values() for weight in policy.parameters()]
    return torch.cat([weight.detach().cpu().flatten() for weight in weights])


def _weights_by_part(model: Model) -> dict[str, Tensor]:
    parts: dict[str, list[Tensor]] = {}
    for policy in model.policies.values():
        for name, weight in policy.network.named_parameters():
            if weight.requires_grad:
                parts.setdefault(name.partition(".")[0], []).append(weight.detach().flatten())
    return {name: torch.cat(weights) for name, weights in parts.items()}


def _difference(first: Run, first_witness: _Witness, second: Run, witness: _Witness) -> str | None:
    """Describe the first way in which two runs differ, or return None if they are the same."""
    for name, value in first_witness.metrics.items():
        other = witness.metrics.get(name)
        if repr(other) != repr(value):  # as text, since NaN is not equal to itself
            return f"{name} is {other}, and not {value}"
    if not torch.equal(_weights_of(first.model), _weights_of(second.model)):
        return "the weights differ"
    return None


@contextmanager
def _collecting_warnings() -> Iterator[list[str]]:
    """Yield a list, which afterwards holds Touchline's warnings."""
    logger = logging.getLogger("touchline")
    handler = BufferingHandler(capacity=10**6)
    handler.setLevel(logging.WARNING)
    messages: list[str] = []
    logger.addHandler(handler)
    try:
        yield messages
    finally:
        logger.removeHandler(handler)
        messages += [record.getMessage() for record in handler.buffer]
