"""Makes a round of updates in Touchline and in BenchMARL, from the same weights and batches.

The settings are those of team_values.py. For each network it prints how far apart the two programs'
weights end, as a share of how far BenchMARL's moved. So it compares the losses, the gradients,
their clipping, Adam and the targets at once. Touchline's updates are compiled.
"""

import argparse
import tempfile
from collections.abc import Iterator
from typing import Any

import torch
from team_values import UPDATES, benchmarl_experiment, touchline_arguments
from tensordict import TensorDict
from torch import Tensor

import touchline

Weights = dict[str, list[Tensor]]
GROUP = "agents"  # BenchMARL's name for it


def touchline_weights(algorithm: Any) -> Weights:
    """Return copies of the weights of the two networks that learn, in BenchMARL's layout."""
    (network,) = algorithm.networks.values()
    weights = {"agents": [each.detach().clone() for each in network.parameters()]}
    if hasattr(algorithm, "mixer"):
        mixer = algorithm.mixer
        layers = (mixer.first_weights, mixer.second_weights, mixer.first_biases, mixer.second_bias)
        own = [each.detach().clone() for layer in layers for each in layer.parameters()]
        return weights | {"mixer": own}
    first, *others = (each.detach().clone() for each in algorithm.critics.parameters())
    # BenchMARL's critic reads an agent's observation and action, and then the next agent's.
    agents = network.team.size
    halves = first.tensor_split([-agents * network.width], 1)
    first = torch.cat([half.unflatten(1, (agents, -1)) for half in halves], 2).flatten(1)
    return weights | {"critic": [first, *others]}


def benchmarl_weights(loss: Any, prefix: str = "") -> Weights:
    """Return the weights of BenchMARL's networks, or with the prefix `target_` of their targets."""
    names = {"agents": "local_value", "mixer": "mixer"}
    if hasattr(loss, "actor_network"):
        names = {"critic": "value"} if prefix else {"agents": "actor", "critic": "value"}
    weights = {}
    for name, key in names.items():
        tensors = getattr(loss, f"{prefix}{key}_network_params").values(True, True)
        weights[name] = [each.data for each in tensors]
    return weights


def for_benchmarl(batch: Any) -> TensorDict:
    """Turn one group's `SequenceBatch` of single steps into a batch of BenchMARL's."""
    steps, _, agents = batch.rewards.shape
    (observations,) = batch.view.observations.values()
    observations = observations.view(steps, 2, agents, -1)
    rewards = batch.rewards[:, 0, :, None]
    ended = batch.discounts[:, 0, :, None] == 0
    now = {"observation": observations[:, 0], "action": batch.actions[:, 0]}
    outcome = {"reward": rewards, "done": ended, "terminated": ended}
    following = {key: column[:, 0] for key, column in outcome.items()}
    following[GROUP] = TensorDict(outcome | {"observation": observations[:, 1]}, [steps, agents])
    return TensorDict({GROUP: TensorDict(now, [steps, agents]), "next": following}, [steps])


def touchline_round(algo: str, folder: str) -> tuple[Weights, list[TensorDict], Weights]:
    """Return the first weights, the batches of the first round, and the weights after it."""
    manager = touchline.ExperimentManager(**touchline_arguments(algo, 0, folder), compile="on")
    manager.setup_experiment()
    loop = manager.training().loop
    algorithm: Any = loop.algorithm
    (name,) = algorithm.networks
    first = touchline_weights(algorithm)
    batches = []
    draw = algorithm.replay.batches

    def draw_and_keep() -> Iterator[Any]:
        for data, rows in draw():
            columns = {key: column[rows] for key, column in data.part(name).columns.items()}
            batches.append(for_benchmarl(type(data)(columns)))
            yield data, rows

    algorithm.replay.batches = draw_and_keep
    for _ in loop:
        if batches:
            break
    last = touchline_weights(algorithm)
    manager.close()
    return first, batches, last


def compare(algo: str, folder: str) -> None:
    first, batches, ours = touchline_round(algo, folder)
    experiment = benchmarl_experiment(algo, 0, folder)
    loss = experiment.losses[GROUP]
    for prefix in ("", "target_"):
        for name, tensors in benchmarl_weights(loss, prefix).items():
            for theirs, given in zip(tensors, first[name], strict=True):
                theirs.copy_(given.view_as(theirs))
    experiment.replay_buffers[GROUP].sample = iter(batches).__next__
    experiment.replay_buffers[GROUP].update_tensordict_priority = lambda batch: None
    for _ in range(UPDATES):
        experiment._optimizer_loop(GROUP)

    flat = torch.nn.utils.parameters_to_vector
    for name, theirs in benchmarl_weights(loss).items():
        moved = (flat(theirs) - flat(first[name])).norm()
        apart = (flat(theirs) - flat(ours[name])).norm()
        print(f"{algo}, {name}: {apart / moved:.1e} apart after {UPDATES} updates", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--algo", nargs="+", default=["qmix", "maddpg"])
    for algo in parser.parse_args().algo:
        with tempfile.TemporaryDirectory() as folder:
            compare(algo, folder)
