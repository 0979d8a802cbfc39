"""Whatever SB3 has written since 1.0 imports, and acts as it does in SB3."""

import pickle
import shutil
from collections import OrderedDict
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import sb3_contrib
import stable_baselines3 as sb3
import torch
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from sb3_files import Fields, Shaped, pickled, rewrite, samples, untrained, zoo_folder
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

import touchline
from touchline.interop.sb3 import plain_pickle

VECTOR = spaces.Box(-2, 2, (3,))
IMAGE = spaces.Box(0, 255, (40, 44, 3), np.uint8)
MIXED = spaces.Dict([("z", VECTOR), ("screen", IMAGE), ("a", spaces.Discrete(3))])
NARROW = {"net_arch": [9, 7]}


def assert_same_actions(path, oracle, seen=None):
    seen = samples(oracle.observation_space) if seen is None else seen
    expected = oracle.predict(seen, deterministic=True)[0]
    assert len(np.unique(expected, axis=0)) > 1
    np.testing.assert_allclose(touchline.load(path).predict(seen)[0], expected, atol=2e-4)


def saved(kind, policy="MlpPolicy", seen=VECTOR, actions=None, **settings):
    oracle = untrained(kind, policy, Shaped(seen, actions), **settings)
    oracle.save("model.zip")
    return oracle


@pytest.mark.parametrize("kind", [sb3.SAC, sb3_contrib.TQC])
def test_a_fixed_ent_coef_whose_logarithm_is_stored_as_none(command, kind):
    saved(kind, ent_coef=0.1, policy_kwargs=dict(NARROW))
    rewrite("model.zip", lambda members: members["pytorch_variables.pth"].update(log_ent_coef=None))
    command("import", "model.zip", "--output", "ours")
    assert_same_actions("ours", kind.load("model.zip", device="cpu"))
    assert "log_temperature" not in touchline.load("ours").policies["agent"].carried


def test_the_temperature_is_found_under_the_old_name_of_its_file():
    oracle = saved(sb3.SAC, ent_coef="auto_0.25", policy_kwargs=dict(NARROW))
    rewrite(
        "model.zip",
        lambda members: members.update({"tensors.pth": members.pop("pytorch_variables.pth")}),
    )
    assert_same_actions("model.zip", oracle)
    assert touchline.load("model.zip").policies["agent"].carried[
        "log_temperature"
    ].exp() == pytest.approx(0.25)


def _without(*keys):
    return lambda members: [members["data"].pop(key) for key in keys]


def _with_kwargs(**kwargs):
    return lambda members: members["data"]["policy_kwargs"].update(kwargs)


TOLERATED = {
    "no variables": (sb3.SAC, lambda members: members.pop("pytorch_variables.pth")),
    "variables of None": (sb3.SAC, lambda members: members.update({"pytorch_variables.pth": None})),
    "a device": (sb3.PPO, _with_kwargs(device="cuda")),
    "arguments of None": (sb3.TD3, _with_kwargs(features_extractor_kwargs=None)),
    "excluded attributes": (sb3.PPO, _without("policy_kwargs", "num_timesteps")),
    "no exploration rate": (sb3.DQN, _without("exploration_rate")),
    "no quantiles to drop": (sb3_contrib.TQC, _without("top_quantiles_to_drop_per_net")),
}


@pytest.mark.parametrize("case", TOLERATED)
def test_what_sb3s_loader_tolerates(case):
    kind, change = TOLERATED[case]
    saved(kind, actions=spaces.Discrete(9) if kind is sb3.DQN else None)
    rewrite("model.zip", change)
    assert_same_actions("model.zip", kind.load("model.zip", device="cpu"))


TODAYS = {
    "a Dict": (
        sb3.PPO,
        "MultiInputPolicy",
        MIXED,
        {"features_extractor_kwargs": {"cnn_output_dim": 8}},
    ),
    "float images": (
        sb3.A2C,
        "CnnPolicy",
        spaces.Box(0, 1, (2, 40, 44)),
        {"normalize_images": False, "features_extractor_kwargs": {"features_dim": 8}},
    ),
    "float images in a Dict": (
        sb3.A2C,
        "MultiInputPolicy",
        spaces.Dict(screen=spaces.Box(0, 1, (2, 40, 44)), speed=VECTOR),
        {"normalize_images": False},
    ),
    "PReLU": (sb3.PPO, "MlpPolicy", VECTOR, {"activation_fn": torch.nn.PReLU}),
    "PReLU off policy": (sb3.SAC, "MlpPolicy", VECTOR, {"activation_fn": torch.nn.PReLU, **NARROW}),
    "NumPy's widths": (
        sb3_contrib.TQC,
        "MlpPolicy",
        VECTOR,
        {"net_arch": [np.int64(9)], "n_quantiles": np.int64(5)},
    ),
    "lstm_kwargs": (
        sb3_contrib.RecurrentPPO,
        "MlpLstmPolicy",
        VECTOR,
        {"lstm_hidden_size": 6, "lstm_kwargs": {}},
    ),
}


@pytest.mark.parametrize("case", TODAYS)
def test_rarer_networks_need_no_env(case):
    kind, policy, seen, kwargs = TODAYS[case]
    assert_same_actions("model.zip", saved(kind, policy, seen, policy_kwargs=dict(kwargs)))


def test_numpys_numbers_and_long_bounds_are_read_exactly():
    bounds = np.linspace(0.1, 1 / 3, 1001)  # NumPy prints no array of this size in full
    oracle = untrained(
        sb3.A2C, "MlpPolicy", Shaped(VECTOR, spaces.Box(-bounds, bounds, dtype=float))
    )
    oracle.num_timesteps = np.int64(77)
    oracle.save("model.zip")
    model = touchline.load("model.zip")
    assert model.steps == 77
    np.testing.assert_array_equal(model.action_space.high, bounds)


@pytest.mark.parametrize("protocol", [2, 4, 5])
@pytest.mark.parametrize(
    "actions", [spaces.Discrete(9), spaces.MultiDiscrete([3, 4]), spaces.MultiBinary(9)], ids=str
)
def test_old_gyms_spaces(actions, protocol):
    seen = spaces.Dict([("z", VECTOR), ("a", spaces.Discrete(3))])
    oracle = saved(sb3.A2C, "MultiInputPolicy", seen, actions)

    def as_gym_wrote(members):
        for name, space in {"observation_space": seen, "action_space": actions}.items():
            members["data"][name] = {
                ":type:": "<class 'gym.spaces'>",
                ":serialized:": pickled(Fields(space), protocol),
            }

    rewrite("model.zip", as_gym_wrote)
    assert_same_actions("model.zip", oracle)
    assert touchline.load("model.zip").action_space == actions


def test_pickles_that_cannot_be_read_are_not_needed():
    oracle = saved(sb3.TD3, policy_kwargs=dict(NARROW))

    def spoil(members):
        for fields in members["data"].values():
            if isinstance(fields, dict) and ":serialized:" in fields:
                fields[":serialized:"] = "AAAA"

    rewrite("model.zip", spoil)
    assert_same_actions("model.zip", oracle)


@pytest.mark.parametrize("own_layers", [{"pi": [5], "vf": [4, 3]}, None])
def test_layers_that_the_actor_and_the_critic_shared(own_layers):
    """Before 1.8, the numbers at the start of a net_arch were shared layers."""
    widths = {part: [8, *(own_layers[part] if own_layers else [])] for part in ("pi", "vf")}
    oracle = untrained(sb3.PPO, "MlpPolicy", Shaped(VECTOR), policy_kwargs={"net_arch": widths})
    layers = oracle.policy.mlp_extractor
    layers.value_net[0].load_state_dict(layers.policy_net[0].state_dict())
    oracle.save("model.zip")

    def share(members):
        members["data"]["policy_kwargs"]["net_arch"] = [8, own_layers] if own_layers else [8]
        weights = members["policy.pth"]
        for name in ("weight", "bias"):
            weights[f"mlp_extractor.shared_net.0.{name}"] = weights.pop(
                f"mlp_extractor.policy_net.0.{name}"
            )
            del weights[f"mlp_extractor.value_net.0.{name}"]

    rewrite("model.zip", share)
    assert_same_actions("model.zip", oracle)
    seen = torch.from_numpy(samples(VECTOR))
    values = torch.from_numpy(touchline.load("model.zip").value(seen))
    torch.testing.assert_close(values, oracle.policy.predict_values(seen)[:, 0])


def test_a_cnn_from_before_the_actor_and_the_critic_could_have_one_each():
    saved(sb3.PPO, "CnnPolicy", IMAGE, policy_kwargs={"net_arch": {"pi": [5], "vf": [4]}})

    def as_before_1_7(members):
        members["data"]["policy_kwargs"] |= {"net_arch": [{"pi": [5], "vf": [4]}]}
        weights = members["policy.pth"]
        members["policy.pth"] = OrderedDict(
            (k, w) for k, w in weights.items() if not k.startswith(("pi_", "vf_"))
        )

    rewrite("model.zip", as_before_1_7)
    with pytest.warns(UserWarning, match="SB3 < 1.7.0"):
        assert_same_actions("model.zip", sb3.PPO.load("model.zip", device="cpu"))


def test_sacs_old_defaults_for_a_cnn_were_a_shared_encoder_and_no_hidden_layers():
    oracle = saved(
        sb3.SAC,
        "CnnPolicy",
        IMAGE,
        policy_kwargs={"net_arch": [], "share_features_extractor": True},
    )
    rewrite("model.zip", lambda members: members["data"].update(policy_kwargs={"use_sde": False}))
    assert_same_actions("model.zip", oracle)
    network = touchline.load("model.zip").policies["agent"].network
    assert network.critics.encoder is network.actor.encoder


@pytest.mark.parametrize(("kind", "prefix"), [(sb3.PPO, ""), (sb3.SAC, "actor.")])
@pytest.mark.parametrize("widths", [None, [4]])
def test_sde_net_arch_changes_no_likeliest_action(kind, prefix, widths, caplog):
    oracle = saved(kind, use_sde=True, policy_kwargs=dict(NARROW))

    def as_in_1_0(members):
        members["data"]["policy_kwargs"]["sde_net_arch"] = widths
        if widths:
            shapes = {
                "log_std": (4, 2),
                "sde_features_extractor.0.weight": (4, 3),
                "sde_features_extractor.0.bias": (4,),
            }
            members["policy.pth"] |= {
                prefix + name: torch.zeros(shape) for name, shape in shapes.items()
            }

    rewrite("model.zip", as_in_1_0)
    assert_same_actions("model.zip", oracle)
    assert ("its noise is new" in caplog.text) == bool(widths)


def test_maskable_ppo_keeps_to_its_masks():
    oracle = saved(sb3_contrib.MaskablePPO, actions=spaces.Discrete(9))
    seen, masks = samples(VECTOR), np.random.default_rng(0).random((12, 9)) < 0.6
    expected = oracle.predict(seen, deterministic=True, action_masks=masks)[0]
    np.testing.assert_array_equal(
        touchline.load("model.zip").predict(seen, action_mask=masks)[0], expected
    )


@pytest.mark.parametrize("name", ["ppo_0.99", "ppo"])
def test_a_zip_is_found_by_the_name_that_it_was_saved_under(name):
    oracle = untrained(sb3.PPO, "MlpPolicy", Shaped(VECTOR))
    oracle.save(name)
    assert_same_actions(name, oracle)


def normalised(seen, **options):
    env = VecNormalize(DummyVecEnv([lambda: Shaped(seen)]), **options)
    env.reset()
    for _ in range(9):
        env.step(np.zeros((1, 2)))
    return env


@pytest.mark.parametrize("protocol", [2, 3, 5])
def test_an_old_vecnormalize_without_keys_or_limits(command, protocol):
    seen = spaces.Dict(a=VECTOR, b=spaces.Box(0, 9, (2,)))
    env = normalised(seen, clip_obs=np.inf, clip_reward=np.inf)
    oracle = untrained(sb3.A2C, "MultiInputPolicy", env)
    oracle.save("model.zip")
    del env.norm_obs_keys
    content = pickle.dumps(env, protocol)
    Path("statistics.pkl").write_bytes(content)
    command("import", "model.zip", "--output", "ours", "--vecnormalize", "statistics.pkl")
    expected = oracle.predict(
        pickle.loads(content).normalize_obs(samples(seen)), deterministic=True
    )[0]
    np.testing.assert_allclose(
        touchline.load("ours").predict(samples(seen))[0], expected, atol=1e-5
    )


def test_statistics_of_another_shape_say_what_differs(command):
    saved(sb3.A2C)
    normalised(spaces.Box(-1, 1, (5,))).save("other.pkl")
    error = command(
        "import", "model.zip", "--output", "ours", "--vecnormalize", "other.pkl", status=2
    )
    assert "observation: (3,) against (5,)" in error


def test_a_folder_as_the_zoo_pushes_it_to_the_hub_keeps_its_normalisation():
    env = normalised(VECTOR)
    oracle = untrained(sb3.SAC, "MlpPolicy", env, policy_kwargs=dict(NARROW))
    run = zoo_folder(oracle, "sac", "Gone-v0", normalize=True)
    hub = shutil.copytree(run / "Gone-v0", Path("hub"))
    (hub / "vecnormalize.pkl").rename(hub / "vec_normalize.pkl")
    (hub / "env_kwargs.yml").write_text("{}")
    oracle.save(hub / "sac-Gone-v0.zip")
    expected = oracle.predict(env.normalize_obs(samples(VECTOR)), deterministic=True)[0]
    for path in (hub, hub / "sac-Gone-v0.zip"):
        np.testing.assert_allclose(
            touchline.load(path).predict(samples(VECTOR))[0], expected, atol=1e-5
        )


def test_objects_in_the_zoos_settings_matter_only_where_they_shape_the_env(command):
    oracle = untrained(sb3.A2C, "MlpPolicy", Shaped(VECTOR))
    schedule = partial(max, 1e-3)
    command(
        "import", zoo_folder(oracle, "a2c", "Gone-v0", learning_rate=schedule), "--output", "ours"
    )
    assert_same_actions("ours", oracle)
    path = zoo_folder(oracle, "a2c", "Gone-v1", env_kwargs={"wind": schedule})
    assert "is not allowed" in command("import", path, "--output", "other", status=2)


NUMBERS = arrays.integer_dtypes() | arrays.unsigned_integer_dtypes() | arrays.floating_dtypes()


@given(
    arrays.arrays(NUMBERS, arrays.array_shapes(min_dims=0, max_dims=3)),
    st.integers(2, 5),
    st.randoms(),
)
def test_any_pickled_array_of_numbers_is_read_as_plain_data(array, protocol, random):
    array = array.transpose(random.sample(range(array.ndim), array.ndim))
    np.testing.assert_array_equal(
        plain_pickle.as_array(plain_pickle.plain(pickle.dumps(array, protocol))), array
    )
