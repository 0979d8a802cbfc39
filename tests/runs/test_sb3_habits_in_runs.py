"""What a user of SB3 does with callbacks, runs and models works, or is told with its fix."""

import pytest

import touchline
from touchline import InputError
from touchline.callbacks import Callback


def test_a_callback_with_sb3s_method_names_is_refused(train):
    class HalfPorted(Callback):
        def _on_step(self):
            return False

    class Bridged(HalfPorted):
        def on_step(self, progress):
            return self._on_step()

    with pytest.raises(InputError, match=r"Nothing calls HalfPorted\._on_step.*on_step\(progress"):
        train(callbacks=[HalfPorted()])
    assert train(callbacks=[Bridged()]).summary["stopped_by"] == "Bridged"


def test_a_callback_has_its_run_whatever_it_overrides(train):
    class Eager(Callback):
        def __init__(self):
            super().__init__(verbose=1)

        def on_start(self, run):
            self.folder = self.run.path

    callback = Eager()
    assert train(callbacks=[callback]).path == callback.folder


def test_a_run_stands_for_its_folder(train, same_weights):
    run = train()
    assert same_weights(touchline.load(run), run.model)
    assert same_weights(train(trained_agent=run, learning_rate=0).model, run.model)
    assert touchline.resume(run, n_timesteps=192, verbose=0).summary["steps"] == 192
    with pytest.raises(InputError, match="pass only the first"):
        run.model.predict(run.model.make_env().reset())


def test_a_score_on_the_training_env_does_not_pass_for_the_held_out_one(train, command, caplog):
    run = train(eval_env="CartPole-v0", eval_freq=128, eval_episodes=1)
    for model in (run, run.model, run.path):
        caplog.clear()
        touchline.evaluate(model, episodes=1)
        assert "score on the training env" in caplog.text
    caplog.clear()
    touchline.evaluate(run, "CartPole-v0", episodes=1)
    assert "training env" not in caplog.text
    command("eval", run.path, "--episodes", 1)
    assert "score on the training env" in caplog.text
