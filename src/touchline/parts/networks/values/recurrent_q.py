"""The Q-network of teams and of recurrent DQN."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from touchline.parts.networks.encoders import make_encoder, store_channels_last
from touchline.parts.networks.layers import Mlp
from touchline.parts.networks.memory import GruMlp
from touchline.parts.networks.network import NetworkSpec, in_space
from touchline.parts.networks.towers import OwnObservation
from touchline.parts.networks.values.greedy import GreedyNetwork
from touchline.parts.networks.values.q_network import epsilon_greedy, legal_values
from touchline.parts.networks.view import Tensors, View
from touchline.parts.settings.team_values import RecurrentQSettings

_GRU = "actor"
_LAST_ACTION = "action"


class RecurrentQNetwork(GreedyNetwork):
    """An `encoder` and a `head`, which may hold a GRU, for `RecurrentQSettings` or `TeamQSettings`.

    It reads an agent's observation, and if the settings say so its id and its last action.
    """

    settings_class = RecurrentQSettings
    pure = True
    reads_state = False

    def __init__(self, spec: NetworkSpec) -> None:
        super().__init__(spec)
        settings = spec.settings.policy_kwargs
        self._options = int(self.space.n)
        self._dueling = settings.dueling
        self._reads_last_action = settings.last_action
        self._memory_widths = {_LAST_ACTION: self._options} if settings.last_action else {}
        hidden = settings.net_arch
        if hidden is None:
            usual = [64] if settings.gru_hidden_size else [64, 64]
            hidden = [] if spec.settings.encoder.is_cnn else usual

        self.encoder = make_encoder(spec, settings.layer_norm)
        self._input = OwnObservation(self.encoder, self.team, is_the_actors=False)
        inputs = self._input.width + (self._options if settings.last_action else 0)
        widths = [inputs, *hidden, self._options + (1 if settings.dueling else 0)]
        norms = {"layer_norm": settings.layer_norm, "norm_first": True}
        self.head: Mlp
        if width := settings.gru_hidden_size:
            self.head = GruMlp(widths, settings.activation_fn, width, self.team.size, **norms)
            self._memory_widths[_GRU] = width
        else:
            self.head = Mlp(widths, settings.activation_fn, **norms)
        store_channels_last(self, spec)

    def forward(self, view: View) -> Tensor:
        """Return the values [row, 1, action] of one step, in the shape that `QNetwork` gives."""
        values, _ = self.step(view)
        return values[:, None]

    def step(self, view: View) -> tuple[Tensor, Tensors]:
        """Return the values [row, action] of one step, and the GRU's new memory."""
        return self._run(view, view.memory.get(_LAST_ACTION))

    def unrolled(self, view: View, actions: Tensor) -> Tensor:
        """Return the values [sequence, frame, agent, action] for a `SequenceBatch`'s view.

        `actions` [sequence, frame, agent] are the choices that were made at those frames.
        """
        last_actions = None
        if self._reads_last_action:
            first = view.memory[_LAST_ACTION].view(len(actions), 1, -1, self._options)
            later = functional.one_hot(actions[:, :-1], self._options).float()
            last_actions = torch.cat([first, later], 1).flatten(0, 2)
        values, _ = self._run(view, last_actions)
        return values.view(*actions.shape, -1)

    def remembering(self, memory: Tensors, choices: np.ndarray) -> Tensors:
        """Return the memory for the next step, from that of `step` and the `choices` [row]."""
        if not self._reads_last_action:
            return memory
        chosen = functional.one_hot(torch.from_numpy(choices), self._options).float()
        return memory | {_LAST_ACTION: chosen}

    def choose(
        self, view: View, generator: np.random.Generator | None
    ) -> tuple[np.ndarray, Tensors]:
        masks = None if view.action_masks is None else view.action_masks.cpu().numpy()
        values, memory = self.step(view)
        rate = self.exploration_rate.item()
        choices = epsilon_greedy(values.numpy(force=True), masks, rate, generator)
        return self.to_env(choices), self.remembering(memory, choices)

    def likeliest(self, view: View) -> tuple[Tensor, Tensors]:
        values, memory = self.step(view)
        choices = legal_values(values, view.action_masks).argmax(1)
        if self._reads_last_action:
            options = torch.arange(self._options, device=choices.device)
            memory = memory | {_LAST_ACTION: (choices[:, None] == options).float()}
        return in_space(choices, self.space), memory

    def blank_memory(self, n_envs: int) -> Tensors:
        rows = n_envs * self.team.size
        return {key: torch.zeros(rows, width) for key, width in self._memory_widths.items()}

    def _run(self, view: View, last_actions: Tensor | None) -> tuple[Tensor, Tensors]:
        _, features = self._input.encode(view, None)
        starts = view.starts.get("actor")
        if last_actions is not None:
            known = last_actions if starts is None else last_actions * ~starts[:, None]
            features = torch.cat([features, known], 1)
        memory = {}
        if isinstance(self.head, GruMlp):
            recalled, memory[_GRU] = self.head.run(features, view.memory[_GRU], starts)
            outputs = self.head.output.forward(recalled)
        else:
            outputs = self.head.forward(features)
        if self._dueling:
            advantages = outputs[:, 1:]
            outputs = outputs[:, :1] + advantages - advantages.mean(1, keepdim=True)
        return outputs, memory
