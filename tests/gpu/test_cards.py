"""Machines with an old card, or with several."""

import pytest
import torch
from gpu.test_algorithms import CNN, PLAIN, ROLLOUTS, RUN, crashed, pictures, resume, weights
from pretend_gpu import Card, pretend

import touchline
from touchline.cli.commands import doctor


def test_a_card_too_old_for_torch_is_passed_over(train, caplog):
    with pretend(Card("Old card", (6, 1))):
        assert train(device="auto").summary["device"] == "cpu"
        with pytest.raises(touchline.InputError, match="not built for the Old card"):
            train(device="cuda")
        with pytest.raises(LookupError, match="not built for the Old card"):
            doctor._gpu()
    assert ["not built for the Old card" in line for line in caplog.messages] == [True]


@pytest.mark.parametrize("capability", [(7, 5), (8, 6), (12, 0)])
def test_auto_takes_the_first_card_that_torch_is_built_for(train, capability):
    with pretend(Card(capability=(7, 0)), Card(capability=capability)):
        assert train(device="auto", n_timesteps=1).summary["device"] == "cuda:1"


def test_each_run_keeps_to_its_own_card(train, caplog):
    with pretend(Card(), Card()) as cards:
        for index in (1, 0):
            cards.touched, cards.replays = set(), 0
            train(device=f"cuda:{index}", compile="on", n_timesteps=64, **ROLLOUTS)
            assert cards.touched == {index}
            assert cards.replays > 0
    assert not caplog.messages


def test_bf16_is_asked_of_the_runs_own_card(train, monkeypatch):
    casts = []

    def autocast(device_type, *args, real=torch.autocast, **kwargs):
        casts.append(device_type)
        return real("cpu", enabled=False)

    monkeypatch.setattr(torch, "autocast", autocast)
    with pretend(Card(capability=(8, 0)), Card(capability=(7, 5))):
        for index, has_bf16 in ((1, False), (0, True)):
            train(pictures, device=f"cuda:{index}", precision="auto", n_timesteps=1, **CNN)
            assert bool(casts) == has_bf16


@pytest.mark.parametrize("graphs", ["off", "on"])
@pytest.mark.parametrize("name", ["ppo", pytest.param("rmappo", marks=pytest.mark.slow)])
def test_a_run_moves_to_another_card_in_mid_rollout(train, name, graphs):
    algo, env, settings = PLAIN[name]
    options = RUN | settings | {"compile": graphs}
    with pretend(Card(), Card()):
        resumed = resume(
            crashed(train, env, algo, device="cuda:1", **options), env, device="cuda:0"
        )
        unbroken = train(env, algo, device="cuda:0", **options)
        assert resumed.summary["device"] == "cuda:0"
        assert torch.equal(weights(resumed.model), weights(unbroken.model))
