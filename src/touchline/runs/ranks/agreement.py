"""Keeps the ranks' weights and statistics equal, and finds out if they are not."""

import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from touchline.base import seeds
from touchline.base.errors import InputError, RunError
from touchline.parts.experience.normalisers import RunningMoments, ValueScale
from touchline.runs.loop import Loop
from touchline.runs.ranks.messages import exchange
from touchline.runs.storage.platform_facts import differences

_MUST_MATCH = ("touchline", "torch", "numpy", "the driver")
_RUNNING = ("running_mean", "running_var")


class Agreement:
    """Merges the normalisers before each round of learning, and batch statistics after it.

    In between, a rank normalises with what all had seen at the last merge, and its own steps since.
    """

    def __init__(self, loop: Loop, seed: int) -> None:
        self._ranks = loop.ranks
        self._seed = seed
        self._trainers = loop.algorithm.trainers()
        held = [module for trainer in self._trainers for module in trainer.held_modules()]
        scalers = [feed.scaler.moments for feed in loop.feeds.values() if feed.scaler is not None]
        self._modules = nn.ModuleList([*loop.model.policies.values(), *held, *scalers])
        self._moments = [
            module
            for module in self._modules.modules()
            # A critic's units are updated on all ranks at once.
            if isinstance(module, RunningMoments) and not isinstance(module, ValueScale)
        ]
        # A feed takes in its first observations as it is made.
        self._merged = [loop.first_moments.get(each) or each.snapshot() for each in self._moments]
        self._running = [
            statistic
            for module in self._modules.modules()
            for name in _RUNNING
            if isinstance(statistic := getattr(module, name, None), Tensor)
        ]
        self._differences: list[str] = []

    def require_alike(self, facts: dict[str, str]) -> None:
        """Refuse ranks that would not make the same exchanges, and note how else they differ."""
        first, *others = exchange(self._ranks, facts)
        for rank, own in enumerate(others, 1):
            for name in _MUST_MATCH:
                if own[name] != first[name]:
                    raise InputError(
                        f"All ranks must be installed alike, but {name} is {first[name]} on rank 0 "
                        f"and {own[name]} on rank {rank}."
                    )
            hardware = {name: first[name] for name in ("the processor", "the device")}
            self._differences += [f"On rank {rank}, {x}." for x in differences(hardware, own)]

    @torch.no_grad()
    def copy_first_weights(self) -> None:
        """Give all ranks the weights of rank 0, as each has drawn from a generator of its own."""
        for tensor in self._equal_tensors():
            tensor.copy_(torch.from_numpy(self._ranks.of_first(tensor.numpy(force=True))))

    def require_equal_weights(self) -> None:
        """Refuse to go on if the ranks no longer train one model."""
        checksum = 0
        for tensor in self._equal_tensors():
            checksum = zlib.crc32(tensor.contiguous().numpy(force=True).tobytes(), checksum)
        if len(set(self._ranks.gathered(checksum))) > 1:
            reads_more = ", learns from more than the rollout" if self._ranks.joins_rollouts else ""
            cause = (
                "The algorithm or a callback changes weights outside an updater"
                f"{reads_more}, or gives one other coefficients on each rank."
            )
            if self._differences:
                cause = f"Unlike hardware rounds differently. {self._differences[0]}"
            raise RunError(f"The ranks' weights are no longer equal. {cause}")

    def news(self) -> np.ndarray:
        """Return the counts, sums and squares of what this rank has seen since the last merge."""
        parts = [np.zeros(0)]
        for moments, merged in zip(self._moments, self._merged, strict=True):
            now = moments.snapshot()
            shift = now["mean"] - merged["mean"]
            squares = now["count"] * (now["var"] + shift**2) - merged["count"] * merged["var"]
            parts += [now["count"] - merged["count"], now["count"] * shift, squares]
        return np.concatenate([np.ravel(part) for part in parts])

    def merge(self, everyones_news: list[np.ndarray]) -> None:
        """Bring each normaliser to what it would be, had it seen the steps of all ranks."""
        totals = np.sum(everyones_news, axis=0)
        for moments, merged in zip(self._moments, self._merged, strict=True):
            shape = merged["mean"].shape
            size = merged["mean"].size
            (rows,), offsets, squares, totals = np.split(totals, [1, 1 + size, 1 + 2 * size])
            moments.go_back_to(merged)
            if rows > 0:
                moments.take_in(rows, offsets.reshape(shape), squares.reshape(shape))
                moments.var.clamp_(min=0)  # that of a constant could be rounded below it
        self.take_as_merged()

    def take_as_merged(self) -> None:
        """Note that all ranks' normalisers are now the same."""
        self._merged = [each.snapshot() for each in self._moments]

    @contextmanager
    def learning(self, steps: int) -> Iterator[None]:
        """Wrap the round of learning at this step."""
        if self._ranks.joins_rollouts:
            with self._drawing_alike(steps):
                yield
            return
        yield
        if self._running:
            with torch.no_grad():
                flat = torch.cat([each.flatten() for each in self._running]).numpy(force=True)
                means = torch.from_numpy(self._ranks.total(flat) / self._ranks.count)
                sizes = [each.numel() for each in self._running]
                for statistic, mean in zip(self._running, means.split(sizes), strict=True):
                    statistic.copy_(mean.view(statistic.shape))

    @contextmanager
    def with_first_ranks_moments(self) -> Iterator[None]:
        """Have all ranks normalise as rank 0 does, and so evaluate the model that it saves."""
        own = [each.snapshot() for each in self._moments]
        for moments, state in zip(self._moments, own, strict=True):
            moments.go_back_to({key: self._ranks.of_first(each) for key, each in state.items()})
        yield
        for moments, state in zip(self._moments, own, strict=True):
            moments.go_back_to(state)

    def state_dict(self) -> dict[str, Any]:
        """Return the normalisers as they were at the last merge."""
        return {"merged": self._merged}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Go on from what `state_dict` returned."""
        self._merged = state["merged"]

    @contextmanager
    def _drawing_alike(self, steps: int) -> Iterator[None]:
        """To make the same updates, all ranks must shuffle alike. To act, they must not."""
        generators = [trainer.generator.bit_generator for trainer in self._trainers]
        own_states = [generator.state for generator in generators]
        for index, generator in enumerate(generators):
            generator.state = type(generator)(seeds.derive(self._seed, "round", steps, index)).state
        cards = {each.device for each in self._trainers if each.device.type == "cuda"}
        cards = cards if torch.cuda.is_initialized() else set()
        with torch.random.fork_rng(list(cards)):
            seed = seeds.derive(self._seed, "round", steps)
            torch.default_generator.manual_seed(seed)
            if cards:
                torch.cuda.manual_seed(seed)
            yield
        for generator, state in zip(generators, own_states, strict=True):
            generator.state = state

    def _equal_tensors(self) -> list[Tensor]:
        scales = [each for each in self._modules.modules() if isinstance(each, ValueScale)]
        return [*self._modules.parameters(), *(x for scale in scales for x in scale.buffers())]
