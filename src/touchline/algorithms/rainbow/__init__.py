"""Rainbow: six extensions of DQN together."""
