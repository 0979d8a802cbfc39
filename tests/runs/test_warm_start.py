import copy

import pytest
import torch

import touchline
from touchline import InputError
from touchline.runs.identity.work import Identity


def started(algo, env, **options):
    manager = touchline.ExperimentManager(
        algo, env, seed=5, verbose=0, eval_freq=0, device="cpu", **options
    )
    manager.setup_experiment()
    return manager.training()


def test_a_new_run_takes_the_models_network_and_normalisation_and_its_own_schedule(train, caplog):
    first = train("Pendulum-v1", normalize=True, policy_kwargs={"net_arch": [7]}).model.policies[
        "agent"
    ]
    training = started(
        "ppo", "Pendulum-v1", trained_agent="logs/ppo/Pendulum-v1_1", hyperparams={"n_envs": 1}
    )
    second = training.model.policies["agent"]
    torch.testing.assert_close(
        second.network.state_dict(), first.network.state_dict(), atol=0, rtol=0
    )
    assert (
        second.pipeline.moments["observation"].count
        == first.pipeline.moments["observation"].count + 1
    )
    assert second.carried["return_var"] == first.carried["return_var"] != 1
    assert (training.model.steps, training.path.name) == (0, "Pendulum-v1_2")
    assert "These settings follow" in caplog.text


def test_the_temperature_and_a_saved_replay_buffer_come_along(train):
    first = train("Pendulum-v1", "sac", save_replay_buffer=True, policy_kwargs={"net_arch": [8]})
    settings = {"n_envs": 2, "buffer_size": 10_000}
    sac = started(
        "sac", "Pendulum-v1", trained_agent=first.path, hyperparams=settings
    ).loop.algorithm.learners["agent"]
    assert sac.temperature.log == first.model.policies["agent"].carried["log_temperature"] != 0
    replay = sac.explorer.replay
    assert (replay.store.time, replay.steps) == (64, 0)


@pytest.mark.parametrize(
    ("algo", "env", "message"),
    [("ppo", "Acrobot-v1", "does not fit"), ("dqn", "CartPole-v1", "the ppo model")],
)
def test_a_model_that_does_not_fit_is_refused(train, algo, env, message):
    with pytest.raises(InputError, match=message):
        started(algo, env, trained_agent=train().path)


def test_a_model_in_memory_starts_the_run_that_its_file_would_and_stays_as_it_was(
    train, same_weights
):
    first = train("Pendulum-v1", normalize=True, policy_kwargs={"net_arch": [7]})
    carried = copy.deepcopy(first.model.policies["agent"].carried)
    from_memory = train("Pendulum-v1", normalize=True, trained_agent=first.model)
    from_file = train("Pendulum-v1", normalize=True, trained_agent=first.path)
    assert same_weights(from_memory.model, from_file.model)
    assert not same_weights(from_memory.model, first.model)
    assert same_weights(first.model, touchline.load(first.path))
    assert first.model.policies["agent"].carried == carried
    assert touchline.resume(from_memory.path, n_timesteps=192, verbose=0).summary["exact"]


def test_a_run_that_never_got_its_model_from_memory_does_not_start_afresh(train):
    training = started("ppo", "CartPole-v1", trained_agent=train().model)
    training.close()
    with pytest.raises(InputError, match="was to start from a model in memory"):
        touchline.resume(training.path)


def test_a_model_in_memory_is_known_by_its_weights(train):
    def key(model):
        manager = touchline.ExperimentManager("ppo", "CartPole-v1", trained_agent=model)
        return Identity.of(manager.spec()).key

    run = train()
    assert key(run.model) == key(touchline.load(run.path))
    assert len({key(run.model), key(train(seed=1).model), key(None)}) == 3
