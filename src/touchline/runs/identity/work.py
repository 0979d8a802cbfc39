"""What makes runs the same work, but for their seeds. Sweeps, studies and reports go by this."""

import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from touchline.base.errors import InputError
from touchline.envs.wrappers.paths import public_path
from touchline.models.locating import checkpoints_in
from touchline.runs.identity.marks import FORMAT_VERSION, NOTE, Mark, objects_of
from touchline.runs.spec import RunSpec
from touchline.runs.storage.state_file import peek

Source = dict[str, str | None]
"""An env's `id`, or its `factory` by import path. A lambda has neither."""


@dataclass(frozen=True)
class Identity:
    """All that decides what a run learns and scores, apart from its seed.

    Attributes:
        algo: the algorithm's full name, which for a user's has its module.
        settings: with every default spelt out. They hold the env's arguments and wrappers.
        callbacks: those given as objects. The settings hold the others.
        trained_agent: the path of the model that it starts from, or the mark of one in memory.
        eval_env: the env of its evaluations, if that is not `env`.
        algorithm: a user's class, with the digest of its code.
        sides: the same for users' classes in `per_team`.
        players: the stored models and the functions that it plays against, with their digest.
        demonstrations: the dataset, with the digest of its content. The settings hold its path.
    """

    algo: str
    env: Mark
    settings: dict[str, Any]
    source: Source = field(default_factory=dict)
    callbacks: tuple[Mark, ...] = ()
    name: str | None = None
    trained_agent: str | None = None
    eval_env: Mark | None = None
    eval_source: Source | None = None
    algorithm: Mark | None = None
    demonstrations: Mark | None = None
    sides: Mark | None = None
    players: Mark | None = None

    @classmethod
    def of(cls, spec: RunSpec, callbacks: Sequence[Any] = ()) -> Self:
        """Return the identity of a run that is about to be made."""
        objects = objects_of(spec, callbacks)
        return cls.from_data(spec.identity(), spec.settings.to_data(), spec.options.name, objects)

    @classmethod
    def recorded(cls, folder: Path, record: dict[str, Any], settings: dict[str, Any]) -> Self:
        """Return the identity of the run in `folder`, whose `settings` are spelt out."""
        objects = record.get("notes", {}).get(NOTE)
        if not objects:
            objects = {"callbacks": [[name] for name in _callbacks_saved(folder, record)]}
        return cls.from_data(record, settings, record["options"].get("name"), objects)

    @classmethod
    def from_data(
        cls,
        facts: dict[str, Any],
        settings: dict[str, Any],
        name: str | None,
        objects: dict[str, Any],
    ) -> Self:
        """Join the `facts` of `RunSpec.identity` and the marks of `objects_of`, if any."""
        version = objects.get("format_version", FORMAT_VERSION)
        if version != FORMAT_VERSION:
            raise InputError(
                f"its identity is in format {version}, and this version reads {FORMAT_VERSION}"
            )
        trained_agent = facts["trained_agent"]
        if "trained_model" in objects:
            model = Mark(*objects["trained_model"])
            trained_agent = f"{model.label} #{model.digest}"
        dataset = objects.get("demonstrations")
        source = _by_public_path(facts["env"])
        eval_source = _by_public_path(facts["eval_env"]) if facts.get("eval_env") else None
        return cls(
            algo=facts["algo"],
            env=_env_mark(source, objects.get("env")),
            settings=settings,
            source=source,
            callbacks=tuple(Mark(*callback) for callback in objects.get("callbacks", ())),
            name=name,
            trained_agent=trained_agent,
            eval_env=_env_mark(eval_source, objects.get("eval_env")) if eval_source else None,
            eval_source=eval_source,
            algorithm=Mark(*objects["algorithm"]) if "algorithm" in objects else None,
            demonstrations=Mark(*dataset) if dataset else None,
            sides=Mark(*objects["sides"]) if "sides" in objects else None,
            players=Mark(*objects["players"]) if "players" in objects else None,
        )

    @property
    def key(self) -> str:
        """Text that is equal for the same work.

        The env's digest is left to `contradiction`, as not every run has one.
        """
        parts = (
            self.algo,
            self.source,
            self.env.label,
            self.settings,
            self.callbacks,
            self.name,
            self.trained_agent,
            self.eval_source,
            self.eval_env,
            self.algorithm,
            *([self.sides] if self.sides else []),
            *([self.players] if self.players else []),
            *([self.demonstrations] if self.demonstrations else []),
        )
        return json.dumps(parts, sort_keys=True)

    @property
    def env_is_known(self) -> bool:
        """Whether the env has an id, a path or a digest. A lambda can have only the last."""
        return bool(self.env.digest or any(self.source.values()))

    def contradiction(self, now: "Identity") -> str | None:
        """Say why this earlier run is other work than `now`, if only a digest shows that."""
        if self.env.contradicts(now.env):
            return _made_otherwise(self.env, self.source)
        if self.eval_env and now.eval_env and self.eval_env.contradicts(now.eval_env):
            return _made_otherwise(self.eval_env, self.eval_source or {})
        if self.algorithm and now.algorithm and self.algorithm.contradicts(now.algorithm):
            return f"the code of {self.algorithm.label} has changed since."
        if self.sides and now.sides and self.sides.contradicts(now.sides):
            return f"the code of {self.sides.label} has changed since."
        if self.players and now.players and self.players.contradicts(now.players):
            return f"the player {self.players.label} has changed since."
        return None


def _made_otherwise(env: Mark, source: Source) -> str:
    return f"{env.label} was {'registered' if source.get('id') else 'made'} otherwise then."


def _by_public_path(source: Source) -> Source:
    """Name a factory of Touchline's own in one way, wherever it has lived."""
    factory = source["factory"]
    return source | {"factory": public_path(factory) if factory else None}


def _env_mark(source: Source, recorded: list[Any] | None) -> Mark:
    if recorded:
        return Mark(*recorded)
    if source["id"]:
        return Mark(source["id"].rpartition(":")[2])
    return Mark((source["factory"] or "env").rpartition(".")[2])


def _callbacks_saved(folder: Path, record: dict[str, Any]) -> list[str]:
    """Return the classes of the callback objects of a run whose record has no marks."""
    in_settings = len(record["settings"].get("callback") or ())
    for checkpoint in reversed(checkpoints_in(folder).values()):
        with suppress(InputError, LookupError):
            names = peek(checkpoint)["!run"]["observers"]["callbacks"]["names"]
            return list(names[in_settings:])  # a checkpoint lists the settings' callbacks first
    return []
