import json
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from torch import nn

from touchline import ExperimentManager, InputError
from touchline.algorithms import ALGORITHMS
from touchline.settings.entries import Entry
from touchline.settings.resolve import resolve
from touchline.settings.yaml_file import read_yaml

HEAD = "CartPole-v1:\n  n_timesteps: 100\n"


def read(content, env="CartPole-v1", name="ppo.yml", algo="ppo", **options):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return ExperimentManager(algo, env, conf_file=name, **options).read_hyperparameters()[1]


@pytest.mark.parametrize("steps", ["1e4", "10_000", "!!float 1e4", "'1e4'", "10000.0"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_files_as_people_type_and_save_them(steps, encoding):
    text = (
        f"# 設定\nCartPole-v1:\n  n_timesteps: {steps}\n"
        '  learning_rate: 3e-4  # 学習率\n  normalize: "True"\n'
    )
    saved = read(text.replace("\n", "\r\n").encode(encoding))
    assert (saved["n_timesteps"], saved["learning_rate"], saved["normalize"]["norm_obs"]) == (
        10_000,
        3e-4,
        True,
    )


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ("  gamma: 0,99", r"ppo.yml, line 3: gamma: .*without commas, as in 0\.99"),
        ("  learning_rte: 1", "ppo.yml, line 3: learning_rte: .*Did you mean 'learning_rate'"),
        ("  n_timesteps: 5", "ppo.yml, line 3: 'n_timesteps' is already set on line 2"),
        ("\tgamma: 0.9", "ppo.yml, line 3: .*not tabs"),
        ("  gamma:\xa00.9\n  n_envs: 2", "ppo.yml, line .*no-break space"),
        ("```", "ppo.yml, line 3: .*Remove the ``` lines"),
        ("gamma: 0.9", "ppo.yml, line 3: 'gamma' is not an entry"),
        ("  gamma: 99", "line 3: gamma: .*less than or equal to 1"),
        ("  gamma: .nan", "line 3: gamma"),
        ("  gamma: !!float x", "line 3: 'x' is not a valid float"),
        ("  n_steps: true", "line 3: n_steps: expected a number"),
        ("  n_steps: 2.5", "line 3: n_steps"),
        ("  learning_rate: linear_1", "line 3: learning_rate: .*lin_, cos_, exp_ or const_"),
        ("  policy: MlpLstmPolicy", "line 3: policy: .*--algo ppo_lstm"),
        ("  policy: Mlp", "line 3: policy: must be 'MlpPolicy'"),
        ("  vec_env_wrapper: a.B", "line 3: vec_env_wrapper: .*not supported"),
        (
            "  policy_kwargs:\n    ortho_init: no\n    net_arc: [1]",
            "line 5: policy_kwargs.net_arc: .*'net_arch'",
        ),
        (
            "  policy_kwargs: dict(activation_fn=nn.Relu)",
            "line 3: policy_kwargs.activation_fn: .*Did you mean 'ReLU'",
        ),
        ("  policy_kwargs: dict(optimizer_kwargs=dict(lr=1))", "line 3: .*Set learning_rate"),
        (
            "  policy_kwargs: dict(features_extractor_class=SmallCNN, "
            "features_extractor_kwargs=dict(kernels=[3]))",
            "one entry",
        ),
        ("  policy_kwargs: __import__('os').mkdir('made')", "line 3: policy_kwargs: .*never run"),
        ("  env_kwargs: dict(kind=np.float32)", "line 3: env_kwargs: the name np.float32"),
        (
            "  env_kwargs: !!python/object/apply:os.mkdir [made]",
            "line 3: the tag .* is not allowed",
        ),
        (
            "  env_wrapper: [{touchline.envs.AtariWrapper: {frameskip: 2}}]",
            "line 3: .*Did you mean 'frame_skip'",
        ),
        (
            "  env_wrapper: [{touchline.envs.AtariWrapper: {frame_skip: 0}}]",
            "line 3: .*frame_skip must be",
        ),
        (
            "  gamma: 2\n  n_step: 1\n  n_envs: 0",
            "(?s)line 3: gamma.*line 4: n_step.*line 5: n_envs",
        ),
        ("format_version: 2", "format_version 2"),
    ],
)
def test_faults_name_file_line_key_and_fix(lines, message):
    with pytest.raises(InputError, match=message):
        read(f"{HEAD}{lines}\n")
    assert not Path("made").exists()


BOMB = "a0: &a0 [x, x, x, x, x, x, x, x, x, x]\n" + "".join(
    f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 10)}]\n" for n in range(1, 10)
)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (BOMB, "100,000 values"),
        ("a: " + "[" * 1000 + "]" * 1000, "deeper than the limit of 32"),
        ("a: &a [*a]", "deeper than the limit of 32"),
        ("#" * 300_000, "256,000 bytes"),
        ("", "must map env ids"),
        ("- a", "must map env ids"),
        (HEAD.encode() + "# 設定".encode("shift-jis"), "Save it as UTF-8"),
        ("cartpole-v1: {n_timesteps: 1}\ndefault: {n_timesteps: 2}", "Check the capitals"),
        ("CartPole-v0: {n_timesteps: 1}", "no entry for 'CartPole-v1'"),
        ("CartPole-v1: {gamma: 1}", "n_timesteps: this setting is required"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_files_that_cannot_be_used(content, message):
    with pytest.raises(InputError, match=message):
        read(content)


@pytest.mark.slow
@given(st.text("ab:- []{},&*<!?'\"#|>%\n\t1.", max_size=30) | st.text(max_size=20))
@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=400)
def test_any_text_is_read_or_refused(text):
    try:
        saved = read(HEAD + "  env_kwargs:\n    a: " + text)
    except InputError as error:
        assert "ppo.yml" in str(error)
    else:
        assert json.loads(json.dumps(saved))["n_timesteps"] == 100


def test_entries_merges_and_overrides_follow_the_zoo():
    text = (
        "default: &base {n_timesteps: 1, gamma: 0.5, n_envs: 3, policy_kwargs: {net_arch: [8]}}\n"
        "atari: {n_timesteps: 2}\n"
        "CartPole-v1: {n_timesteps: 3, <<: *base, normalize: dict(gamma=0.1)}\n"
    )
    assert [
        read(text, env)["n_timesteps"] for env in ("Acrobot-v1", "ALE/Pong-v5", "CartPole-v1")
    ] == [1, 2, 3]
    assert read(text, "ALE/Pong-v5")["n_envs"] == 1
    saved = read(text, hyperparams={"policy_kwargs": {"activation_fn": nn.ReLU}}, n_timesteps=9)
    assert (saved["n_timesteps"], saved["n_envs"], saved["normalize"]["gamma"]) == (9, 3, 0.5)
    assert (saved["policy_kwargs"]["net_arch"], saved["policy_kwargs"]["activation_fn"]) == (
        None,
        "ReLU",
    )


def test_a_normalisers_own_gamma_survives_the_config_file():
    saved = read(HEAD + "  normalize: {gamma: 0.5}")
    assert read(json.dumps({"CartPole-v1": saved}))["normalize"]["gamma"] == 0.5


def test_reading_needs_neither_the_env_nor_its_wrappers():
    saved = read(
        "Moon-v0: {n_timesteps: 1, env_wrapper: [moon.A, {moon.B: {k: 2}}]}", "moon:Moon-v0"
    )
    assert saved["env_wrapper"] == [{"moon.A": {}}, {"moon.B": {"k": 2}}]


def test_a_python_file_is_the_users_code():
    assert (
        read("hyperparams = {'default': dict(n_timesteps=6 * 7)}", name="conf.py")["n_timesteps"]
        == 42
    )


def test_yaml_1_1_words_are_booleans_unless_quoted_and_survive_the_config_file():
    expected = {
        "a": False,
        "b": "no",
        "c": None,
        "d": "None",
        "e": "1e3",
        "f": 1e-8,
        "g": "2026-01-01",
    }
    text = (
        HEAD
        + "  env_kwargs: {a: no, b: 'no', c: None, d: 'None', e: '1e3', f: 1e-8, g: 2026-01-01}"
    )
    assert read(text)["env_kwargs"] == expected
    written = ExperimentManager("ppo", "CartPole-v1", conf_file="ppo.yml").read_hyperparameters()[0]
    assert read(written.to_yaml("CartPole-v1"))["env_kwargs"] == expected


def presets():
    """Yield each preset once, with the algorithm whose folder holds it."""
    for algo, record in ALGORITHMS.items():
        if record.presets.parent.name == algo:
            for path in sorted(record.presets.glob("*.yml")):
                yield pytest.param(algo, path, id=f"{algo}-{path.stem}")


@pytest.mark.parametrize(("algo", "preset"), list(presets()))
def test_every_preset_is_valid_and_survives_the_config_file(algo, preset):
    from touchline.envs.registry import find_spec

    for key, values in read_yaml(preset).items():
        resolved = resolve(algo, Entry(values, "preset", key), {})
        assert read(resolved.to_yaml("CartPole-v1"), algo=algo) == resolved.to_data()
        is_for_teams = ALGORITHMS[algo].traits.for_teams or key.startswith("pettingzoo/")
        assert key in ("default", "atari", "minatar") or is_for_teams or find_spec(key).id == key


@pytest.mark.parametrize(
    ("flag", "name", "status"), [("--gym-packages", "exits", 1), ("--conf-file", "exits.py", 2)]
)
def test_a_module_that_exits_on_import_is_no_success(command, monkeypatch, flag, name, status):
    Path("exits.py").write_text("import sys; sys.exit(0)")
    monkeypatch.syspath_prepend(Path.cwd())
    assert "exits" in command("train", "--dry-run", flag, name, status=status)
