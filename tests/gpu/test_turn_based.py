import pytest
from broken_runs import SMALL, broken, resume
from toy_callbacks import Mishap


@pytest.mark.slow
@pytest.mark.parametrize("algo", ["rmappo", "dqn"])
def test_a_turn_based_game_resumes_on_a_gpu(gpu, train, same_weights, algo):
    settings = SMALL | {"n_timesteps": 32, "device": "cuda", "preset": "none", "frame_stack": 2}
    settings |= {"learning_starts": 8} if algo == "dqn" else {"n_steps": 4, "n_epochs": 1}
    settings |= {"env_kwargs": {"truncates": True}}
    env = "pettingzoo/toy_turns"
    whole = train(env, algo, callbacks=[Mishap()], **settings)
    resumed = resume(broken(train, env, algo, at=18, save_freq=14, **settings), trust="toy_turns")
    assert same_weights(resumed.model, whole.model)
