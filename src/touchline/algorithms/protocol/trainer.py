"""What `Algorithm` and `Learner` share: their declarations, their updaters, and their state."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import reduce
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from torch import Tensor, nn

from touchline.algorithms.protocol.attributes import Attributes
from touchline.algorithms.protocol.declarations import record_from
from touchline.algorithms.protocol.drivers import (
    choose_acting,
    offer_native_learning,
    should_compile,
)
from touchline.algorithms.protocol.optimisers import (
    require_averaged_gradients,
    warn_of_untrained_weights,
)
from touchline.algorithms.protocol.plan import Plan
from touchline.algorithms.protocol.record import Record, Traits, script_name
from touchline.base.errors import InputError
from touchline.parts.experience import Explorer, Feed, Replay, Steps
from touchline.parts.networks import Network
from touchline.parts.networks.encoders import OwnEncoder
from touchline.parts.optimise import Loss, Updater, WeightGroup, make_optimiser
from touchline.parts.optimise.drivers.acting import Acting, is_pure_network
from touchline.parts.settings import AlgorithmSettings, NetworkKwargs

STATE_FORMAT = 2


class Trainer(ABC):
    """The base of `Algorithm` and `Learner`.

    A subclass declares what differs from its parent in these class attributes:
        Settings: a subclass of `AlgorithmSettings`, whose fields are keys of a settings file.
        Network: a subclass of `Network`, which the model keeps.
        PolicySettings: the settings that the network reads, which the model keeps too.
        defaults: settings for where a file is silent. They stand above a parent's presets.
        presets: a folder with a `default.yml`, or None.
        search_space: what `tune` searches, as a dict or a file.
        traits: see `Traits`. For a class made from the parts they follow from `Settings`.
        pure: its losses read no Python state that changes, and its network has no dropout. They
            are then not audited when compiled, and may train in a thread. It is not inherited.
        uses_next_observations: rollouts keep what each step led to, for `batch.next_view`.

    Every attribute of an instance is saved in checkpoints, and comes back on a resume.

    Attributes:
        settings: an instance of `Settings`.
        plan: the facts of the run.
        device: where the networks are.
        generator: the source of all of the algorithm's own random numbers.
        progress: the share of the run that had passed when `learn` was last called.
        batch_size: the env steps in a minibatch, by which the run chooses its threads.
        planned_updates: roughly how many updates each updater will make, by which `auto` compiles.
            Unset, it follows from the replay's schedule, or is one for each `batch_size` steps.
    """

    Settings: ClassVar[Any] = AlgorithmSettings
    Network: ClassVar[Any] = None
    PolicySettings: ClassVar[Any] = None
    defaults: ClassVar[Mapping[str, Any]] = {}
    presets: ClassVar[str | os.PathLike[str] | None] = None
    search_space: ClassVar[Path | Mapping[str, Any] | None] = None
    traits: ClassVar[Traits | None] = None
    pure: ClassVar[bool] = False
    uses_next_observations: ClassVar[bool] = False

    record_of_name: ClassVar[Record]
    defined_in: ClassVar[str]
    _own_defaults: ClassVar[Mapping[str, Any]] = {}
    # What the first release's checkpoints call some attributes.
    _earlier_names: ClassVar[Mapping[str, str]] = {}

    def __init_subclass__(cls, record: Record | None = None, **others: Any) -> None:
        """Take the declarations from a `record`, which lets settings be read without torch."""
        super().__init_subclass__(**others)
        # A script's class is named after the script, by which another process can import it.
        is_in_a_script = cls.__module__ == "__main__"
        cls.defined_in = (script_name() if is_in_a_script else None) or cls.__module__
        if record is not None:
            cls.record_of_name = record
            cls.Settings = record.settings
            cls.PolicySettings = record.policy
            cls.defaults = record.defaults
            cls.presets = record.presets
            cls.search_space = record.search_space
            cls.traits = record.traits
        cls.pure = vars(cls).get("pure", False)
        cls._own_defaults = vars(cls).get("defaults", {})
        all_defaults = [vars(each).get("_own_defaults", {}) for each in reversed(cls.__mro__)]
        cls.defaults = reduce(_merged, all_defaults)

    @classmethod
    def make_record(cls, name: str) -> Record:
        """Check the class against the protocol, and return its record under `name`."""
        return record_from(cls, name)

    def __init__(self, settings: Any, feeds: Sequence[Feed], plan: Plan) -> None:
        self.settings = settings
        self.plan = plan
        self.device = feeds[0].policy.device
        self.generator = np.random.default_rng(plan.seed)
        self.batch_size: int = getattr(settings, "batch_size", None) or plan.n_envs
        self.planned_updates: int | None = None
        self.progress = 0.0
        self.updaters: list[Updater] = []
        self._feeds = feeds
        for feed in feeds:
            feed.keeps_next_observations |= self.uses_next_observations
            if type(self).on_rollout is not Trainer.on_rollout:
                feed.rollout_hooks.append(self.on_rollout)

    @abstractmethod
    def act(self) -> None:
        """Choose actions for `feed.view`, and pass them to `feed.submit`. The envs then step."""

    @property
    @abstractmethod
    def ready(self) -> bool:
        """Whether `learn` is due. It is asked after each step."""

    @abstractmethod
    def learn(self, progress: float) -> Mapping[str, float] | None:
        """Make a round of updates, when the share `progress` of the run has passed.

        Returns any metrics beside the updaters', which are logged anyway. They go under `train/`,
        unless a name has a slash. A run ends with the first round that reaches its total.
        """

    def on_rollout(self, batch: Steps) -> None:  # noqa: B027 (overriding it is optional)
        """See each group's whole rollout before advantages are computed, and before any callback.

        An override may change `batch.rewards`, add columns for the loss, and make updates.
        """

    def coefficients(self, progress: float) -> dict[str, float]:
        """Return the numbers that change over the run, for an updater to hand to its loss.

        These are the settings of type `Schedule`. Extend it to pass a value of your own.
        """
        return self.settings.scheduled(progress)

    def make_updater(
        self,
        loss: Loss,
        weights: nn.Module | Iterable[Tensor] | Iterable[WeightGroup] | None = None,
        *,
        name: str | None = None,
        rate: str = "learning_rate",
        max_grad_norm: float | None = None,
        adam_eps: float = 1e-8,
        optimiser_settings: NetworkKwargs | None = None,
    ) -> Updater:
        """Make an updater with an optimiser of its own, of the kind that `policy_kwargs` names.

        Args:
            loss: a function of a minibatch and the coefficients; see `Loss`.
            weights: what it trains. Unset, the whole network.
            name: under which the loss is logged. Unset, the function's name.
            rate: the coefficient that is the learning rate.
            max_grad_norm: the limit on the gradient's norm. A `WeightGroup` has its own.
            adam_eps: Adam's `eps`, unless the settings give `optimizer_kwargs`.
            optimiser_settings: they name the optimiser, in place of `policy_kwargs`.
        """
        networks = self._learning_networks()
        trained: Any = networks if weights is None else weights
        if isinstance(trained, nn.Module):
            trained = trained.to(self.device).parameters()
        groups = list(trained)
        if not any(isinstance(each, WeightGroup) for each in groups):
            groups = [WeightGroup(groups, rate, max_grad_norm)]
        optimiser_settings = optimiser_settings or self._feeds[0].policy.settings.policy_kwargs
        optimiser = make_optimiser(optimiser_settings, groups, adam_eps)
        own_encoders = [each for each in networks.modules() if isinstance(each, OwnEncoder)]
        name = name or getattr(loss, "__name__", "loss").strip("_<>").replace("lambda", "loss")
        if any(each.name == name for each in self.updaters):
            name = f"{name}_{len(self.updaters) + 1}"
        updater = Updater(
            loss,
            optimiser,
            name=name,
            compiled=should_compile(
                self.plan, self._feeds, optimiser, self.batch_size, self._expected_updates
            ),
            modules=self._modules,
            switched=own_encoders if self.pure else list(networks),
            is_audited=not self.is_pure,
        )
        self.updaters.append(updater)
        return updater

    def acting(self, function: Callable[..., Any]) -> Acting:
        """Return a function of a view, as native code or a CUDA graph where the run wants those."""
        wants_graphs = self.plan.compile == "on" and self.device.type == "cuda"
        # Nothing audits acting, so a network is replayed only if it is declared pure.
        is_safe = self._has_traceable_encoder and self.Network.pure
        owner = getattr(function, "__self__", None)
        modules: Callable[[], Iterable[nn.Module]] | None = self._modules if self.pure else None
        if isinstance(owner, Network):
            modules = owner.modules if is_pure_network(owner) else None
        return Acting(function, self._feeds, modules, wants_graphs and is_safe)

    @property
    def is_pure(self) -> bool:
        """Whether the losses and the network are known to read no Python state."""
        return self.pure and self._has_traceable_encoder

    def replays(self) -> list[Replay]:
        """Return the replays among the attributes, and in the dicts and lists among those."""
        held: list[Any] = []
        for value in vars(self).values():
            items = list(value.values()) if isinstance(value, dict) else value
            held += items if isinstance(items, list | tuple) else [value]
        held = [each.replay if isinstance(each, Explorer) else each for each in held]
        return list(dict.fromkeys(each for each in held if isinstance(each, Replay)))

    def learn_and_report(self, progress: float) -> dict[str, float]:
        """Call `learn`, and return its metrics with the means of all updaters'."""
        self.progress = progress
        own = self.learn(progress) or {}
        try:
            metrics = {name: float(value) for name, value in own.items()}
        except (AttributeError, TypeError, ValueError, RuntimeError) as error:
            raise InputError(
                f"{type(self).__name__}.learn must return None, or single numbers by name: {error}"
            ) from error
        for updater in self.updaters:
            if not updater.reports_itself:
                for name, value in updater.take_means().items():
                    metrics[f"{updater.name}_{name}" if name in metrics else name] = value
        return metrics

    def finish_building(self) -> None:
        """Check the instance, move its modules to the device, and note what it was built with."""
        name = type(self).__name__
        if "_feeds" not in vars(self):
            raise InputError(f"{name}.__init__ must begin by calling super().__init__.")
        if bool(self.replays()) != bool(self.traits and self.traits.replay):
            raise InputError(
                f"{name} has {len(self.replays())} replay buffers among its attributes. "
                "`traits.replay`, which ReplaySettings set, must say whether it has any."
            )
        for module in self._modules():
            if list(module.parameters()):  # running statistics stay on the CPU
                module.to(self.device)
        elsewhere: dict[str, Any] = {"updaters": self.updaters, "feeds": self._feeds}
        for feed, network in zip(self._feeds, self._learning_networks(), strict=True):
            elsewhere[f"feed of {feed.name}"] = feed
            elsewhere[f"network of {feed.name}"] = network
            elsewhere[f"policy of {feed.name}"] = feed.policy
        self._attributes = Attributes(self, elsewhere, self.device)
        originals = self._attributes.originals()
        warn_of_untrained_weights(name, self.updaters, originals)
        if not (self.traits and self.traits.exchange == "rollouts"):
            require_averaged_gradients(name, self.updaters, originals)
        if self.device.type == "cpu":
            choose_acting(self.plan, self._feeds, self.updaters)
            offer_native_learning(self.updaters, self.replays(), self._modules())

    def state_dict(self) -> dict[str, Any]:
        """Return all that has changed since the constructor, but for the policy and the feed."""
        return {"format_version": STATE_FORMAT, "attributes": self._attributes.save()}

    def load_state_dict(self, state: dict[str, Any]) -> list[str]:
        """Go on from what `state_dict` returned. Returns the attributes that it cannot restore."""
        if "format_version" in state:
            return self._attributes.load(state["attributes"])
        # The first release saved only parts, each under its name.
        parts = {
            self._earlier_names.get(name, name): {"kind": "part", "state": part}
            for name, part in state.items()
        }
        return self._attributes.load({"originals": parts})

    def expect_other_envs(self) -> None:
        """Have `load_state_dict` take a state from another number of ranks, as far as it fits."""
        self._attributes.has_other_envs = True

    def held_modules(self) -> list[nn.Module]:
        """Return every module that the constructor has made, wherever it is kept."""
        originals = self._attributes.originals().values()
        return [each for each in originals if isinstance(each, nn.Module)]

    def _learning_networks(self) -> nn.ModuleList:
        return nn.ModuleList(feed.policy.network for feed in self._feeds)

    def _modules(self) -> list[nn.Module]:
        """Return all modules that a loss may read."""
        policies = [feed.policy for feed in self._feeds]
        held = [value for value in vars(self).values() if isinstance(value, nn.Module)]
        modules = [*self._learning_networks(), *(each for each in held if each not in policies)]
        return list(dict.fromkeys(modules))

    @property
    def _has_traceable_encoder(self) -> bool:
        return bool(self._feeds[0].policy.settings.encoder.is_traceable)

    def _expected_updates(self) -> int:
        if self.planned_updates is not None:
            return self.planned_updates
        total = self.plan.n_timesteps
        replays = self.replays()
        return replays[0].schedule.expected_updates(total) if replays else total // self.batch_size


def _merged(inherited: Mapping[str, Any], own: Mapping[str, Any]) -> dict[str, Any]:
    merged = dict(inherited)
    for key, value in own.items():
        are_mappings = isinstance(value, Mapping) and isinstance(merged.get(key), Mapping)
        merged[key] = {**merged[key], **value} if are_mappings else value
    return merged
