from pathlib import Path

import pytest
import torch
from run_contents import contents_of
from stable_baselines3.common.callbacks import BaseCallback

import touchline
from touchline import InputError

COUNTER = "toy_envs:Counter-v0"  # each episode has 3 steps and scores 6
SB3 = "stable_baselines3.common.callbacks."


class ForSb3(BaseCallback):
    def _on_step(self):
        return True


@pytest.mark.parametrize(
    ("name", "arguments", "steps"),
    [
        ("StopTrainingOnMaxEpisodes", {"max_episodes": 4}, 24),
        ("StopTrainingOnRewardThreshold", {"reward_threshold": 6}, 20),
        ("StopTrainingOnRewardThreshold", {"reward_threshold": 6.1}, 128),
        ("StopTrainingOnNoModelImprovement", {"max_no_improvement_evals": 1}, 60),
        ("StopTrainingOnNoModelImprovement", {"max_no_improvement_evals": 1, "min_evals": 3}, 100),
    ],
)
def test_sb3s_stopping_callbacks_stop_where_they_should(train, name, arguments, steps):
    summary = train(COUNTER, eval_freq=20, callback=[{SB3 + name: arguments}]).summary
    assert (summary["status"], summary["steps"], summary["last_evaluation"]["steps"]) == (
        "finished",
        steps,
        steps,
    )
    assert summary["stopped_by"] == (name if steps < 128 else None)


def test_the_checkpoint_callback_counts_steps_of_all_envs(train):
    train(
        callback=[
            {
                SB3 + "CheckpointCallback": {
                    "save_freq": 25,
                    "save_path": "saved",
                    "name_prefix": "m",
                }
            }
        ]
    )
    assert {path.name: touchline.load(path).steps for path in Path("saved").iterdir()} == {
        "m_50_steps.safetensors": 50,
        "m_100_steps.safetensors": 100,
    }


def test_a_callbacks_metrics_are_logged(train):
    assert contents_of(train(callback="toy_callbacks.Tally").path)["own/total"][:3] == [
        (2, 2),
        (4, 6),
        (6, 12),
    ]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"callbacks": [ForSb3()]}, "written against SB3's BaseCallback"),
        ({"callback": "os.getcwd"}, "must be a class with a method on_step"),
        (
            {"callback": [{SB3 + "StopTrainingOnRewardThreshold": {"reward_threshold": 1}}]},
            "eval_freq has turned them off",
        ),
        ({"callback": [{SB3 + "StopTrainingOnMaxEpisodes": {"episodes": 1}}]}, "max_episodes"),
    ],
)
def test_a_callback_that_cannot_work_is_refused_before_a_folder_is_made(train, options, message):
    with pytest.raises(InputError, match=message):
        train(**options)
    assert not Path("logs").exists()


class Setting:
    def __init__(self, value):
        self.value = value

    def on_step(self, progress):
        progress.metrics["own/new"] = self.value
        progress.figures |= {"own/released": self.value}


def test_metrics_and_figures_are_one_and_take_any_kind_of_number(train):
    stored = contents_of(train(callbacks=[Setting(torch.tensor([2.0], requires_grad=True))]).path)
    assert stored["own/new"][0] == stored["own/released"][0] == (2, 2)


def test_a_metric_that_is_no_number_is_blamed_on_its_callback(train):
    with pytest.raises(InputError, match="Setting has set the metric 'own/new' to 'high'"):
        train(callbacks=[Setting("high")])
