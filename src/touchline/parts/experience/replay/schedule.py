"""When an algorithm with replay learns, and how many updates it then makes."""

from touchline.parts.settings.replay import BufferSettings


class UpdateSchedule:
    """Counts the steps and episodes since the last round of learning, as SB3 does."""

    def __init__(self, settings: BufferSettings, n_envs: int) -> None:
        self._settings = settings
        self._n_envs = n_envs
        frequency = settings.train_freq
        self._counts_episodes = isinstance(frequency, tuple)
        self._period = frequency[0] if isinstance(frequency, tuple) else frequency
        self.steps_waiting = 0
        self.episodes_waiting = 0

    @property
    def ready(self) -> bool:
        """Whether a round is due."""
        waiting = self.episodes_waiting if self._counts_episodes else self.steps_waiting
        return waiting >= self._period

    @property
    def usual_updates(self) -> int:
        """The updates in a round. If rounds follow episodes, each is taken to be one step long."""
        return self._updates_for(self._period)

    def count_step(self, has_ended: bool) -> None:
        """Count one step of all envs, and whether it ended the first env's episode."""
        self.steps_waiting += 1
        self.episodes_waiting += has_ended

    def begin_round(self, steps: int) -> int:
        """Return the number of updates that are due after `steps` steps, summed over envs."""
        has_started = steps > self._settings.learning_starts
        due = self._updates_for(self.steps_waiting) if has_started else 0
        self.steps_waiting = 0
        self.episodes_waiting = 0
        return due

    def expected_updates(self, n_timesteps: int) -> int:
        """Return roughly how many updates a run of this length makes."""
        steps = max(n_timesteps - self._settings.learning_starts, 0)
        if self._counts_episodes:
            return steps
        return steps // (self._period * self._n_envs) * self.usual_updates

    def _updates_for(self, steps_of_each_env: int) -> int:
        if self._settings.gradient_steps == -1:
            return steps_of_each_env * self._n_envs
        return self._settings.gradient_steps
