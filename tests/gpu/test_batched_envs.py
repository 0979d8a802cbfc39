"""Envs whose tensors are on a GPU get their actions there, and train."""

import pytest
import torch
from broken_runs import broken, resume
from toy_batches import IsaacStyle, Walks

import touchline


@pytest.mark.parametrize(
    ("algo", "env", "kwargs"),
    [("ppo", Walks, {}), ("ppo", IsaacStyle, {"final_obs": True}), ("sac", IsaacStyle, {})],
)
def test_tensors_on_a_gpu(gpu, algo, env, kwargs, train):
    settings = {"n_timesteps": 64, "policy_kwargs": {"net_arch": [8]}, "eval_freq": 64}
    run = train(env, algo, device="cuda", env_kwargs=kwargs | {"device": "cuda"}, **settings)
    result = touchline.evaluate(run.model, episodes=2, n_envs=2)
    assert 7 <= result.mean_reward / result.mean_length <= 13


def walks_on(device, mode):
    if mode == "Isaac":
        return {"env": IsaacStyle, "env_kwargs": {"device": device, "final_obs": True}}
    return {"env": Walks, "env_kwargs": {"device": device, "mode": mode, "masked": True}}


def stored_by(loop):
    for _ in zip(range(15), loop, strict=False):
        pass
    learner = loop.algorithm.learners["agent"]
    return learner.collector.rollout.state_dict() | learner.policy.pipeline.state_dict()


@pytest.mark.parametrize("mode", ["NextStep", "SameStep", "Disabled", "Isaac"])
def test_observations_stay_on_the_gpu_and_are_those_that_the_host_would_make(gpu, mode):
    loops = []
    for device in ("cuda", "cpu"):
        source = walks_on(device, mode)
        settings = {"n_envs": 4, "n_steps": 16, "normalize": True, "frame_stack": 2}
        options = {"device": "cuda", "seed": 0, "verbose": 0, "eval_freq": 0, "compile": "off"}
        manager = touchline.ExperimentManager(
            "ppo", source.pop("env"), hyperparams=settings, **source, **options
        )
        manager.setup_experiment()
        loops.append(manager.training().loop)
        loops[-1].feeds["agent"].keeps_next_observations = True
    resident, copied = map(stored_by, loops)
    torch.testing.assert_close(resident, copied, check_device=False)
    assert all(each.is_cuda for each in loops[0].feeds["agent"].raw.values())
    assert all(each.is_cuda for each in loops[0].feeds["agent"].view.observations.values())
    assert not any(each.is_cuda for each in loops[1].feeds["agent"].view.observations.values())


@pytest.mark.parametrize("algo", ["ppo", "pqn"])
def test_a_run_whose_observations_stay_resumes_exactly(gpu, train, same_weights, algo):
    settings = {"n_timesteps": 256, "normalize": True, "frame_stack": 2, "device": "cuda"}
    settings |= {"env_kwargs": {"device": "cuda", "mode": "SameStep"}}
    whole = train("toy_batches:Walks-v0", algo, **settings)
    resumed = resume(broken(train, "toy_batches:Walks-v0", algo, **settings))
    assert resumed.summary["exact"]
    assert same_weights(whole.model, resumed.model)


def test_a_nan_that_stays_on_the_gpu_is_named(gpu, train):
    class Poisoned(Walks):
        def step(self, actions):
            observations, *rest = super().step(actions)
            observations[1, 2] = float("nan")
            return observations, *rest

    with pytest.raises(touchline.RunError, match=r"Env 1.*'observation' is not finite"):
        train(Poisoned, device="cuda", env_kwargs={"device": "cuda"})


def test_a_team_and_its_state_stay_on_the_gpu(gpu, train):
    pytest.importorskip("vmas")
    settings = {"n_steps": 8, "n_timesteps": 32, "device": "cuda", "normalize": True}
    kwargs = {"max_steps": 5, "n_agents": 2}
    runs = [
        train("vmas/dispersion", "mappo", env_kwargs=kwargs | {"device": device}, **settings)
        for device in ("cuda", "cpu")
    ]
    counts = [run.model.policies["agent"].state_pipeline.moments for run in runs]
    assert [each["observation"].count.item() for each in counts] == [pytest.approx(34, 1e-4)] * 2
