"""Only the entry in use is judged, with what it merges or aliases."""

from pathlib import Path

import pytest
import yaml

from touchline import ExperimentManager, InputError

GOOD = "CartPole-v1:\n  n_timesteps: 100\n  gamma: 0.5\n"
FAULTS = {
    "a repeated key": ("  gamma: 0.1\n  gamma: 0.2\n", "'gamma' is already set on line"),
    "a repeated inner key": ("  env_kwargs: {a: 1, a: 2}\n", "'a' is already set on line"),
    "a forbidden tag": ("  env_kwargs: !!python/object/apply:os.mkdir [made]\n", "is not allowed"),
    "a bad number": ("  gamma: !!float x\n", "'x' is not a valid float"),
    "a list as a key": ("  [a]: 1\n", "a key must be a plain name"),
    "a bad merge": ("  <<: 3\n", "merges only mappings"),
    "an alias without an anchor": ("  <<: *gone\n", r"\*gone has no &gone"),
    "nothing": ("", "must hold settings|merges only mappings"),
    "a list": ("  - gamma: 1\n  - 2\n", "must hold settings|merges only mappings"),
}


def read(text, env="CartPole-v1"):
    Path("ppo.yml").write_text(text)
    return ExperimentManager("ppo", env, conf_file="ppo.yml").read_hyperparameters()[1]


@pytest.mark.parametrize(("lines", "message"), FAULTS.values(), ids=FAULTS)
def test_a_fault_counts_only_in_the_entry_in_use_or_one_that_it_draws_on(lines, message):
    broken = f"Acrobot-v1: &broken\n{lines}"
    assert read(broken + GOOD) == read(GOOD + broken) == read(GOOD)
    text = f"{GOOD}{broken}Pendulum-v1: *broken\nMountainCar-v0: {{<<: *broken, n_timesteps: 1}}\n"
    for env in ("Acrobot-v1", "Pendulum-v1", "MountainCar-v0"):
        with pytest.raises(InputError, match=message):
            read(text, env)
    assert not Path("made").exists()


def test_an_env_id_that_comes_twice_is_refused_only_for_that_env_and_if_its_entries_differ():
    twice = "Acrobot-v1: {n_timesteps: 1}\nAcrobot-v1: {n_timesteps: 2}\n"
    assert read(GOOD + twice + GOOD)["gamma"] == 0.5
    with pytest.raises(InputError, match="line 5: 'Acrobot-v1' is already set on line 4"):
        read(GOOD + twice, "Acrobot-v1")


def test_an_equal_repeat_passes_but_does_not_hide_an_unequal_one():
    assert read(GOOD + "  n_timesteps: 1e2\n  gamma: .5\n") == read(GOOD)
    with pytest.raises(InputError, match="'gamma' is already set on line 3"):
        read(GOOD + "  gamma: 0.6\n  gamma: 0.5\n")


def test_a_lost_indent_in_another_entry_is_only_a_warning(caplog):
    text = GOOD + "Acrobot-v1: &other\n  n_timesteps: 1\ngamma: 0.9\nPendulum-v1: *other\n"
    assert read(text)["gamma"] == 0.5
    assert "line 6: 'gamma' is not an entry" in caplog.text
    for env in ("Acrobot-v1", "Pendulum-v1"):
        with pytest.raises(InputError, match="line 6: 'gamma' is not an entry"):
            read(text, env)


@pytest.mark.parametrize("stray", ["policy_kwargs:\n  net_arch: [8]\n", "gama: 0.9\n"])
def test_a_lost_indent_in_the_entry_in_use_or_above_all_entries_is_refused(stray):
    for text in (GOOD + stray, stray + GOOD):
        with pytest.raises(InputError, match="is not an entry"):
            read(text)


def test_anchored_values_may_stand_outside_the_entries():
    shared = "rate: &rate 0.25\npolicy_kwargs: &small {net_arch: [8]}\n"
    saved = read(f"{shared}{GOOD}  learning_rate: *rate\n  policy_kwargs: *small\n")
    assert (saved["learning_rate"], saved["policy_kwargs"]["net_arch"]["pi"]) == (0.25, [8])


@pytest.mark.parametrize("merges", ["<<: [*a, *b]", "<<: *a, <<: *b"])
def test_merges_take_precedence_as_in_the_zoos_reader(merges):
    text = f"a: &a {{gamma: 0.1}}\nb: &b {{gamma: 0.2}}\nCartPole-v1: {{n_timesteps: 1, {merges}}}"
    assert read(text)["gamma"] == yaml.safe_load(text)["CartPole-v1"]["gamma"]
