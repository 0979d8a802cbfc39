"""A checkpoint saves one replay buffer, so a run that would have several is refused."""

import pytest

import touchline
from touchline.algorithms import DQN, Traits


class TeamDQN(DQN):
    traits = Traits(teams=True, replay=True)


def test_a_replay_for_each_of_several_groups_is_refused():
    with pytest.raises(touchline.InputError, match="for each of 2 groups of agents"):
        touchline.train(TeamDQN, "mpe/simple_speaker_listener", n_timesteps=32, verbose=0)
