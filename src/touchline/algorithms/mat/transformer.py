"""MAT's network: an encoder of all agents' observations, and a decoder of their actions in turn."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor, nn

from touchline.algorithms.mat.blocks import Cache, DecoderBlock, EncoderBlock, activated, head
from touchline.algorithms.mat.settings import FEWEST_TO_NORMALISE, TransformerSettings
from touchline.parts.networks import (
    Network,
    NetworkSpec,
    Prediction,
    Tensors,
    View,
    distribution_for,
    from_space,
    in_space,
    make_encoder,
)
from touchline.parts.settings import InputError


class Transformer(Network):
    """The Multi-Agent Transformer. An agent's action depends on those of the agents before it.

    An absent agent has no effect on the others: its observation and its action are left out.

    Attributes:
        distribution: reads the decoder's outputs.
        encoder: turns each agent's observation into a vector, before any attention.
    """

    settings_class = TransformerSettings
    pure = True
    reads_alive = True
    takes_nested_actions = True
    is_recurrent = False

    def __init__(self, spec: NetworkSpec) -> None:
        super().__init__(spec)
        settings = spec.settings.policy_kwargs
        width = settings.width
        self.distribution = distribution_for(spec.action_space, settings.log_std_init)

        self.encoder = make_encoder(spec)
        inputs = self.encoder.width + self.team.n_ids
        is_normalised = settings.input_layer_norm and inputs >= FEWEST_TO_NORMALISE
        self.observation_embedding = nn.Sequential(
            nn.LayerNorm(inputs) if is_normalised else nn.Identity(),
            *activated(inputs, settings),
            nn.LayerNorm(width),
        )
        self.encoder_blocks = nn.ModuleList(
            EncoderBlock(settings) for _ in range(settings.n_blocks)
        )
        self.value_head = head(1, settings)

        # A token is an action, after a slot that stands for no action.
        self.token_width = 1 + self.distribution.width
        # A one-hot token needs no bias. Without one, LayerNorm would erase an action's size.
        has_bias = not isinstance(spec.action_space, spaces.Discrete)
        self.action_embedding = nn.Sequential(
            *activated(self.token_width, settings, bias=has_bias), nn.LayerNorm(width)
        )
        self.decoder_blocks = nn.ModuleList(
            DecoderBlock(settings) for _ in range(settings.n_blocks)
        )
        self.action_head = head(self.distribution.width, settings)

    def forward(self, view: View, actions: Tensor | None = None) -> Prediction:
        """Return all agents' outputs and values in one pass, given their actions [row, size].

        Without actions, which serves to judge the network's size, no agent has acted.
        """
        encoded = self.encode(view)
        tokens = self._blank_tokens(encoded)
        if actions is not None:
            # Each agent's token is the action of the agent before it.
            acted = self._by_agent(self._tokens(actions, view.alive))
            tokens = torch.cat([tokens[:, :1], acted[:, :-1]], 1)
        order = torch.arange(self.team.size, device=encoded.device)
        outputs = self._decode(tokens, encoded, visible=order[:, None] >= order).flatten(0, 1)
        return Prediction(self._legal(outputs, view.action_masks), self._values(encoded), {})

    def decide(self, view: View, draws: Tensor | None = None) -> Tensors:
        """Return the "actions" [row, size], and the "outputs" [row, width] that they came from.

        Each agent in turn takes a pass of the decoder. `draws` are those of `distribution.draw`,
        and without them each agent takes its likeliest action. Unless the critic is deferred, the
        "values" [row] come too.
        """
        distribution = self.distribution
        encoded = self.encode(view)
        token = self._blank_tokens(encoded[:, :1])
        cache: Cache = {}
        actions = []
        outputs = []
        for agent in range(self.team.size):
            decoded = self._decode(token, encoded[:, agent : agent + 1], cache=cache)[:, 0]
            own_outputs = self._legal(decoded, self._of_agent(view.action_masks, agent))
            if draws is None:
                action = distribution.traced_mode(own_outputs)
            else:
                action = distribution.traced_sample(own_outputs, self._by_agent(draws)[:, agent])
            token = self._tokens(action, self._of_agent(view.alive, agent))[:, None]
            actions.append(action)
            outputs.append(own_outputs)

        columns = {
            "actions": torch.stack(actions, 1).flatten(0, 1),
            "outputs": torch.stack(outputs, 1).flatten(0, 1),
        }
        if self.deferred_critic is None:
            columns["values"] = self._values(encoded)
        return columns

    def encode(self, view: View) -> Tensor:
        """Return what each agent makes of the team's observations, [env step, agent, width]."""
        features = self.encoder(view.observations)
        order = torch.arange(self.team.size, device=features.device)
        itself = order[:, None] == order
        visible = torch.ones_like(itself)
        if view.alive is not None:
            features = features.where(view.alive[:, None], 0)
            visible = itself | self._by_agent(view.alive)[:, None, None]
        features = self._by_agent(features)
        if self.team.has_ids:
            ids = self.team.ids(features.device).expand(features.shape[0], -1, -1)
            features = torch.cat([features, ids], 2)
        encoded = self.observation_embedding(features)
        for block in self.encoder_blocks:
            encoded = block(encoded, visible)
        return encoded

    def value(self, view: View) -> tuple[Tensor, Tensors]:
        """Run the encoder alone. Returns the values [row], and no memory."""
        return self._values(self.encode(view)), {}

    def critic_weights(self) -> list[Tensor]:
        """Return the weights that only the values use."""
        return list(self.value_head.parameters())

    def choose(
        self, view: View, generator: np.random.Generator | None
    ) -> tuple[np.ndarray, Tensors]:
        draws = None
        if generator is not None:
            rows = next(iter(view.observations.values()))
            draws = torch.tensor(self.distribution.draw(len(rows), generator), device=rows.device)
        actions = self.decide(view, draws)["actions"]
        return self.distribution.to_env(actions.cpu().numpy()), {}

    def likeliest(self, view: View) -> tuple[Tensor, Tensors]:
        return in_space(self.decide(view)["actions"], self.distribution.space), {}

    def state_values(self, view: View) -> Tensor:
        return self._values(self.encode(view))

    def action_values(self, view: View, actions: Tensor | None) -> Tensor:
        raise InputError("This model has no q_values(), as its critic values states. Use value().")

    def action_probabilities(self, view: View) -> Tensor:
        if self.team.size > 1:
            raise InputError(
                "This model has no action_probabilities(), as an agent's depend on the actions of "
                "those before it. Use log_prob(), which takes all agents' actions."
            )
        return self.distribution.probabilities(self(view).outputs)

    def action_log_probs(self, view: View, actions: Tensor) -> Tensor:
        actions = from_space(actions, self.distribution.space)
        return self.distribution.env_log_prob(self(view, actions).outputs, actions)

    @property
    def deferred_critic(self) -> Callable[[View], Any] | None:
        # An encoder with weights, such as a CNN, is not worth running twice.
        return None if list(self.encoder.parameters()) else self.value

    def _legal(self, outputs: Tensor, masks: Tensor | None) -> Tensor:
        return outputs if masks is None else self.distribution.masked(outputs, masks)

    def _decode(
        self,
        tokens: Tensor,
        encoded: Tensor,
        visible: Tensor | None = None,
        cache: Cache | None = None,
    ) -> Tensor:
        """Map tokens and encodings, both [env step, agent, ...], to those agents' outputs."""
        decoded = self.action_embedding(tokens)
        for block in self.decoder_blocks:
            decoded = block(decoded, encoded, visible, cache)
        return self.action_head(decoded)

    def _values(self, encoded: Tensor) -> Tensor:
        return self.value_head(encoded).flatten()

    def _tokens(self, actions: Tensor, alive: Tensor | None) -> Tensor:
        """Turn actions [row, size] into tokens [row, token width]. The absent have blank ones."""
        features = self.distribution.as_features(actions)
        tokens = torch.cat([torch.zeros_like(features[:, :1]), features], 1)
        return tokens if alive is None else tokens.where(alive[:, None], self._blank_tokens(tokens))

    def _blank_tokens(self, like: Tensor) -> Tensor:
        """Return the token of no action, with all but the last axis of `like`."""
        blank = torch.arange(self.token_width, device=like.device) == 0
        return blank.float().expand(*like.shape[:-1], -1)

    def _by_agent(self, rows: Tensor) -> Tensor:
        """Turn [row, ...] into [env step, agent, ...]."""
        return rows.reshape(-1, self.team.size, *rows.shape[1:])

    def _of_agent(self, rows: Tensor | None, agent: int) -> Tensor | None:
        return None if rows is None else self._by_agent(rows)[:, agent]
