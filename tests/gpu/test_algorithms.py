"""Every algorithm trains, evaluates, resumes and predicts on a GPU, with and without graphs."""

import warnings
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch
from gymnasium import spaces
from run_contents import contents_of
from toy_callbacks import Crash, Mishap
from toy_contests import Quiz
from toy_envs import Bits, Signal
from toy_hybrids import Workshop

import touchline
from touchline.algorithms import ALGORITHMS

SHORT = {"env_kwargs": {"max_episode_steps": 11}}
ROLLOUTS = {"n_steps": 8, "batch_size": 8}
SMALL = {"policy_kwargs": {"net_arch": [8]}}
REPLAY = {"learning_starts": 16, "train_freq": 2, **SMALL, **SHORT}
SEQUENCES = {
    "learning_starts": 16,
    "train_freq": 2,
    "sequence_length": 2,
    "target_update_interval": 4,
}
GRU = {"policy_kwargs": {"net_arch": [8], "gru_hidden_size": 8, "last_action": True}}
STACKED = {"normalize": True, "frame_stack": 2}
BEHIND = {"learn_while_collecting": True}
LSTM = {"policy_kwargs": {"lstm_hidden_size": 8}}
CNN = {"policy_kwargs": {"features_extractor_class": "SmallCNN"}, "frame_stack": 2}
LAYERS = {"channels": [2, 3], "blocks": 1, "pooled_side": 2}
IMPALA = {
    "policy": "CnnPolicy",
    "policy_kwargs": {"net_arch": [8], "features_extractor_kwargs": LAYERS},
    "frame_stack": 2,
}
RAINBOW = {"double_q": True, "n_steps": 3, "prioritized_replay": True}
HINDSIGHT = {"replay_buffer_class": "HerReplayBuffer", "env_kwargs": {}}
RENORMALISED = {"net_arch": [8], "activation_fn": "Tanh", "renorm_warmup_steps": 8}
TRUSTED = ["toy_envs"]
TEAM = "mpe/simple_speaker_listener"
pictures = partial(Signal, spaces.Box(0, 255, (20, 20, 1), np.uint8))

PLAIN = {
    "ppo": ("ppo", "CartPole-v1", ROLLOUTS | SHORT | {"learning_rate": "lin_1e-3"}),
    "ppo_lstm": ("ppo_lstm", "CartPole-v1", ROLLOUTS | SHORT | LSTM),
    "a2c": ("a2c", "Pendulum-v1", SHORT | {"n_steps": 4}),
    "bc": ("bc", "Pendulum-v1", SHORT | STACKED),
    "mappo": ("mappo", "mpe/simple_spread", ROLLOUTS),
    "rmappo": ("rmappo", "mpe/simple_reference", ROLLOUTS | {"chunk_length": 4}),
    "ippo": ("ippo", TEAM, ROLLOUTS),
    "happo": ("happo", TEAM, ROLLOUTS | SMALL | {"n_epochs": 2}),
    "mat": ("mat", "mpe/simple_spread", ROLLOUTS | {"n_epochs": 2, "policy_kwargs": {"width": 8}}),
    "dqn": ("dqn", "CartPole-v1", REPLAY | STACKED | {"target_update_interval": 16}),
    "qrdqn": ("qrdqn", "CartPole-v1", REPLAY | RAINBOW),
    "rainbow": ("rainbow", "CartPole-v1", REPLAY | {"target_update_interval": 16}),
    "btr": ("btr", pictures, REPLAY | IMPALA | {"env_kwargs": {}, "compress_replay": True}),
    "pqn": ("pqn", "CartPole-v1", ROLLOUTS | SHORT),
    "sac": ("sac", "Pendulum-v1", REPLAY),
    "tqc": ("tqc", "Pendulum-v1", REPLAY),
    "crossq": ("crossq", "Pendulum-v1", REPLAY | {"policy_kwargs": RENORMALISED}),
    "trpo": ("trpo", "Pendulum-v1", ROLLOUTS | SHORT | {"cg_max_steps": 3}),
    "ars": ("ars", "Pendulum-v1", SMALL | {"env_kwargs": {"max_episode_steps": 5}}),
    "td3": ("td3", "Pendulum-v1", REPLAY | {"noise_type": "normal", "noise_std": 0.1}),
    "ddpg": ("ddpg", "Pendulum-v1", REPLAY),
    "drqn": ("drqn", "CartPole-v1", SEQUENCES | SHORT | GRU | {"burn_in": 1}),
    "iql": ("iql", TEAM, SEQUENCES | SMALL | {"share_reward": False}),
    "vdn": ("vdn", "mpe/simple_spread", SEQUENCES | {"policy_kwargs": {"gru_hidden_size": None}}),
    "qmix": ("qmix", TEAM, SEQUENCES | GRU),
    "maddpg": ("maddpg", TEAM, REPLAY | {"env_kwargs": {}, "other_actions": "replayed"}),
}
VARIANTS = {
    "ppo gsde": ("ppo", "Pendulum-v1", ROLLOUTS | SHORT | STACKED | {"use_sde": True}),
    "ppo masks": ("ppo", "toy_envs:Masked-v0", ROLLOUTS | {"target_kl": 0.01}),
    "ppo nested": ("ppo", partial(Workshop, "flat"), ROLLOUTS),
    "ppo cnn": ("ppo", pictures, ROLLOUTS | CNN),
    "ppo behind": ("ppo", "CartPole-v1", ROLLOUTS | SHORT | BEHIND),
    "ppo_lstm behind": ("ppo_lstm", "CartPole-v1", ROLLOUTS | SHORT | LSTM | BEHIND),
    "rmappo behind": ("rmappo", TEAM, ROLLOUTS | BEHIND),
    "rmappo self-play": ("rmappo", Quiz, ROLLOUTS | SMALL | STACKED | {"self_play": {"games": 2}}),
    "dqn cnn": ("dqn", pictures, REPLAY | CNN | {"env_kwargs": {}}),
    "dqn masks": ("dqn", "toy_envs:Masked-v0", REPLAY | {"env_kwargs": {}}),
    "dqn hindsight": ("dqn", Bits, REPLAY | HINDSIGHT),
    "sac gsde": ("sac", "Pendulum-v1", REPLAY | {"use_sde": True}),
}
# Of each algorithm's two cases, the one with graphs is quick: it begins with eager updates.
CASES = [
    pytest.param(
        *case,
        graphs,
        id=f"{name}-{graphs}",
        marks=()
        if name in ("ppo", "ppo_lstm", "rmappo", "dqn", "sac") and graphs == "on"
        else pytest.mark.slow,
    )
    for name, case in (PLAIN | VARIANTS).items()
    for graphs in ("off", "on")
]
RUN = {"n_timesteps": 80, "eval_freq": 40, "eval_episodes": 1, "n_eval_envs": 1, "save_freq": 42}


def crashed(train, env, algo, **options):
    """The folder of a run that crashed after its checkpoint at step 42, in mid-rollout."""
    with pytest.raises(Crash):
        train(env, algo, log_folder="crashed", callbacks=[Mishap(50)], **options)
    return next(Path("crashed").glob("*/*"))


def resume(path, env, **options):
    env = None if isinstance(env, str) else env
    return touchline.resume(
        path, env=env, callbacks=[Mishap()], trust=TRUSTED, verbose=0, **options
    )


def weights(model):
    tensors = [weight for policy in model.policies.values() for weight in policy.parameters()]
    return torch.cat([weight.detach().cpu().flatten() for weight in tensors])


def actions_of(model, env):
    env = model.make_env() if isinstance(env, str) else env()
    observation, info = env.reset(seed=0)
    mask = {"action_mask": info.get("action_mask")}
    actions, state = model.predict(observation, **mask)
    model.predict(observation, state, deterministic=False, **mask)
    return spaces.flatten(model.action_space, actions)


def test_no_algorithm_is_left_out():
    assert set(PLAIN) == set(ALGORITHMS)


@pytest.mark.parametrize(("algo", "env", "settings", "graphs"), CASES)
def test_it_trains_evaluates_resumes_and_predicts(gpu, train, caplog, algo, env, settings, graphs):
    options = RUN | settings | {"device": "auto", "compile": graphs}
    unbroken = train(env, algo, **options)
    assert unbroken.summary["device"] == "cuda"
    assert unbroken.summary["last_evaluation"]["steps"] == 80
    assert "without a CUDA graph" not in caplog.text
    if gpu is not None:
        assert (gpu.replays > 0) == (graphs == "on")

    resumed = resume(crashed(train, env, algo, **options), env)
    assert resumed.summary["resumes"] == [{"steps": 42, "exact": True, "reasons": []}]
    assert contents_of(resumed.path) == contents_of(unbroken.path)

    # All random numbers come from the host, so the CPU is an oracle for the whole run.
    on_cpu = train(env, algo, **options | {"device": "cpu", "compile": "off", "eval_freq": 0})
    untrained = touchline.load(resumed.path, checkpoint=42, trust=TRUSTED)
    learned = (weights(on_cpu.model) - weights(untrained)).abs().mean()
    assert (weights(unbroken.model) - weights(on_cpu.model)).abs().mean() < 0.1 * learned

    expected = actions_of(touchline.load(unbroken.path, trust=TRUSTED), env)
    for model in (unbroken.model, touchline.load(unbroken.path, device="cuda", trust=TRUSTED)):
        np.testing.assert_allclose(actions_of(model, env), expected, atol=1e-4)


@pytest.mark.parametrize(("before", "after"), [("cpu", "cuda"), ("cuda", "cpu")])
@pytest.mark.parametrize("name", ["ppo", "rmappo", "pqn", "sac"])
@pytest.mark.slow
def test_a_run_goes_on_on_another_device(gpu, train, name, before, after):
    algo, env, settings = PLAIN[name]
    resumed = resume(crashed(train, env, algo, device=before, **RUN | settings), env, device=after)
    assert (resumed.summary["device"], resumed.summary["exact"]) == (after, False)
    unbroken = train(env, algo, **RUN | settings)
    torch.testing.assert_close(weights(resumed.model), weights(unbroken.model), atol=2e-3, rtol=0)


@contextmanager
def counting_waits(gpu):
    """Yields a list, which afterwards holds how often the host waited for the card."""
    count = []
    if gpu is not None:
        gpu.waits = 0
        yield count
        count.append(gpu.waits)
        return
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        torch.cuda.set_sync_debug_mode("warn")
        try:
            yield count
        finally:
            torch.cuda.set_sync_debug_mode("default")
    count.append(sum("synchronizing CUDA operation" in str(each.message) for each in caught))


@pytest.mark.parametrize(
    ("name", "repeats"),
    [
        *((name, "n_epochs") for name in ("ppo", "rmappo", "pqn")),
        *((name, "gradient_steps") for name in ("dqn", "sac", "tqc", "td3", "sac gsde")),
        ("crossq", "gradient_steps"),
        ("trpo", "n_critic_updates"),
    ],
)
def test_more_updates_add_no_wait_for_the_device(gpu, train, name, repeats):
    algo, env, settings = (PLAIN | VARIANTS)[name]
    counts = []
    for times in (2, 6):
        with counting_waits(gpu) as count:
            train(env, algo, n_timesteps=32, device="cuda", **settings | {repeats: times})
        counts += count
    assert counts[0] == counts[1] > 0
