"""VMAS as a slice, against VMAS by itself."""

import ctypes.util

import numpy as np
import pytest
import torch

import touchline
from touchline.base.errors import InputError
from touchline.envs import Pool
from touchline.envs.format.step_format import Needs
from touchline.envs.pool.array_pool import ArrayPool
from touchline.envs.recipe import EnvRecipe

vmas = pytest.importorskip("vmas")
SHORT = {"max_steps": 4}


def test_the_pool_gives_what_vmas_does_when_each_ended_env_is_reset():
    kwargs = {"max_steps": 24, "n_agents": 1, "collisions": False}
    with Pool("vmas/navigation", 6, seed=2, env_kwargs=kwargs) as pool:
        first, _ = pool.reset()
        Pool("vmas/simple", seed=0).close()  # which must not touch the first pool's numbers
        actions = []
        results = []
        observations = first
        for _ in range(40):
            away_from_goal = observations["agent_0"][:, 4:6]
            actions.append(np.clip(-5 * away_from_goal, -1, 1))
            results.append(pool.step({"agent_0": actions[-1]}))
            observations = results[-1][0]

    env = vmas.make_env("navigation", 6, terminated_truncated=True, **kwargs)
    np.testing.assert_equal(first["agent_0"], env.reset(seed=2)[0].numpy())
    returns = np.zeros(6)
    kinds = set()
    for action, (*arrays, infos) in zip(actions, results, strict=True):
        (last,), (rewards,), terminated, truncated, (info,) = env.step([action])
        returns += rewards.numpy()
        ended = np.flatnonzero(terminated | truncated).tolist()
        seen = last.clone()
        for row in ended:
            np.testing.assert_equal(infos[row]["final_obs"]["agent_0"], last[row].numpy())
            assert infos[row]["final_info"]["agent_0"]["pos_rew"] == info["pos_rew"][row]
            assert infos[row]["episode"]["r"] == returns[row]
            returns[row] = 0
            kinds.add(terminated[row].item())
            seen[row] = env.reset_at(row)[0][row]
        expected = [tensor.numpy() for tensor in (seen, rewards, terminated, truncated)]
        np.testing.assert_equal([array["agent_0"] for array in arrays], expected)
    assert kinds == {True, False}


def test_the_state_joins_the_observations_and_comes_back_by_replay():
    make_env = EnvRecipe("vmas/simple_speaker_listener", SHORT).factory()
    needs = Needs(state="state")
    with ArrayPool(make_env, 2, 0, 0, needs) as pool, ArrayPool(make_env, 2, 0, 0, needs) as other:
        for _ in range(6):
            pool.arrays["listener"].actions[:] = 0.5
            pool.step()
        assert other.load_state_dict(pool.state_dict()) == []
        for state, kind in (("state", "observations"), ("last_state", "last_observations")):
            parts = [getattr(group, kind)["observation"][:, 0] for group in pool.arrays.values()]
            np.testing.assert_equal(getattr(other.arrays, state)["observation"], np.hstack(parts))


@pytest.mark.parametrize(
    ("recipe", "message"),
    [
        (EnvRecipe("vmas/balanse"), "vmas/balance"),
        (EnvRecipe("vmas/balance", {"n_agent": 2}), "n_agent.*not used"),
        (EnvRecipe("vmas/balance", {"seed": 2}), "cannot set seed"),
        (
            EnvRecipe("vmas/balance", wrappers=(("supersuit.pad_observations_v0", {}),)),
            "pad_observations_v0 cannot go round vmas/balance",
        ),
    ],
)
def test_refusals(recipe, message):
    with pytest.raises(InputError, match=message):
        ArrayPool(recipe.factory(), 1, 0)


@pytest.mark.parametrize(
    ("algo", "kwargs"), [("mappo", {}), ("ippo", {"continuous_actions": False})]
)
def test_it_trains_evaluates_and_predicts(algo, kwargs, train):
    settings = {"n_timesteps": 16, "n_steps": 8, "batch_size": 8, "log_info": ["pos_rew"]}
    run = train("vmas/balance", algo, env_kwargs=SHORT | kwargs, **settings)
    assert "pos_rew" in (run.path / "0.monitor.csv").read_text()
    assert touchline.evaluate(run.path, episodes=2, n_envs=2).mean_length == 4
    env = run.model.make_env()
    observations, _ = env.reset(seed=0)
    while env.agents:
        observations, _, _, truncated, _ = env.step(run.model.predict(observations)[0])
    assert truncated == dict.fromkeys(["agent_0", "agent_1", "agent_2"], True)


@pytest.mark.slow
@pytest.mark.skipif(
    not all(map(ctypes.util.find_library, ("EGL", "GLU"))), reason="VMAS draws with EGL and GLU"
)
def test_it_films_without_a_screen(command, tmp_path):
    command("video", "--env", "vmas/balance", "-n", 3, "--output", tmp_path / "film.mp4")
    assert (tmp_path / "film.mp4").stat().st_size > 1000


@pytest.mark.parametrize("share_reward", [False, "all"])
@pytest.mark.parametrize("is_done", [True, False])
def test_an_episode_that_terminates_at_its_time_limit_is_not_bootstrapped(
    is_done, share_reward, train, monkeypatch
):
    monkeypatch.setattr(
        vmas.simulator.scenario.BaseScenario, "done", lambda _: torch.full((2,), is_done)
    )
    batches = []

    class Keeping:
        def on_rollout(self, batch):
            batches.append(batch)

    sizes = {"n_timesteps": 8, "n_envs": 2, "n_steps": 4, "batch_size": 8, "n_epochs": 1}
    settings = {"env_kwargs": {"max_steps": 1}, "share_reward": share_reward, "eval_freq": 0}
    train("vmas/simple_spread", "mappo", callbacks=[Keeping()], **sizes, **settings)

    (batch,) = batches
    assert batch.terminated.unique().tolist() == [is_done]
    assert batch.truncated.unique().tolist() == [not is_done]
