"""On the same batch and weights, CrossQ makes the updates that sb3-contrib's makes."""

import pytest
import sb3_contrib
import torch
from sb3_contrib.common.torch_layers import BatchRenorm1d
from sb3_files import started_from, weights_of
from stable_baselines3.common.logger import Logger

import touchline
from touchline import InputError, parts
from touchline.algorithms import CrossQ
from touchline.algorithms.crossq.settings import CrossQSettings
from touchline.testing import check_algorithm

BATCH = 16
# The critics leave their warm-up in the third update, and the actor in its third.
NETWORK = {"net_arch": {"pi": [6, 5], "qf": [8, 7]}, "renorm_warmup_steps": 1}
# Before a norm, the bias of a ReLU that is always on has no gradient but its rounding. Adam would
# magnify that, unless its eps is large.
TANH = {"activation_fn": torch.nn.Tanh}
CASES = {
    "usual": ({}, TANH),
    "fixed": ({"ent_coef": 0.2, "n_steps": 2}, TANH | {"n_critics": 3, "batch_norm_momentum": 0.3}),
    "gsde": ({"use_sde": True}, {"optimizer_kwargs": {"eps": 1e-3}}),
    "no norms": ({"ent_coef": "auto_0.3"}, {"batch_norm": False}),
}


def columns_of(batch):
    discounts = (0.99 if batch.discounts is None else batch.discounts) * (1 - batch.dones)
    return {
        "observations/observation": batch.observations,
        "next_observations/observation": batch.next_observations,
        "actions": batch.actions,
        "rewards": batch.rewards.flatten(),
        "discounts": discounts.flatten(),
    }


@pytest.mark.parametrize(
    ("case", "compile"),
    [*((case, "off") for case in CASES), pytest.param("usual", "on", marks=pytest.mark.slow)],
)
def test_eight_updates_end_on_sb3_contribs_weights(monkeypatch, case, compile):
    extra, network = CASES[case]
    settings = {"batch_size": BATCH, "buffer_size": 99, "policy_delay": 2, **extra}
    oracle = sb3_contrib.CrossQ(
        "MlpPolicy", "Pendulum-v1", seed=0, policy_kwargs=NETWORK | network, **settings
    )
    oracle.set_logger(Logger(None, []))
    oracle.learn(60).save("before.zip")
    settings["policy_kwargs"] = NETWORK | network
    loop = started_from("before.zip", "crossq", "Pendulum-v1", 1000, settings, compile=compile)
    ours = loop.algorithm.learners["agent"]
    sample = oracle.replay_buffer.sample

    for update in range(8):
        batch = sample(BATCH)
        batch.dones[::5] = 1
        monkeypatch.setattr(oracle.replay_buffer, "sample", lambda *_, batch=batch, **__: batch)
        torch.manual_seed(update)
        oracle.train(1, BATCH)

        data = parts.ReplayBatch(columns_of(batch))
        torch.manual_seed(update)
        if "use_sde" in settings:
            noise = torch.empty(5, 1).normal_()
            data = data.with_shared(noise=noise, next_noise=noise)
        else:
            data.add(next_noise=torch.empty(BATCH, 1).normal_())
            data.add(noise=torch.empty(BATCH, 1).normal_())
        due = [(data, data.all_rows())]
        monkeypatch.setattr(ours, "_batches_with_noise", lambda *_, due=due: due)
        metrics = ours.learn_and_report(0)
        assert ("actor_loss" in metrics) == (update % 2 == 1)
        for name in metrics.keys() - {"std"}:
            expected = oracle.logger.name_to_value[f"train/{name}"]
            assert metrics[name] == pytest.approx(expected, rel=1e-3, abs=1e-5), name

    assert loop.is_compiled == (compile == "on")
    oracle.save("after.zip")
    before, after = (weights_of(touchline.load(path)) for path in ("before.zip", "after.zip"))
    assert (after - before).abs().median() > 1e-3
    torch.testing.assert_close(weights_of(loop.model), after, atol=2e-5, rtol=1e-5)
    if oracle.log_ent_coef is not None:
        torch.testing.assert_close(ours.temperature.log.data, oracle.log_ent_coef.data)


@pytest.mark.parametrize("shift", [0.5, 40], ids=["within the limits", "beyond them"])
def test_batch_renormalisation_and_its_gradients_are_sb3_contribs(shift):
    torch.manual_seed(0)
    ours = parts.BatchRenorm(3, momentum=0.1, warmup_steps=1)
    oracle = BatchRenorm1d(3, momentum=0.1, warmup_steps=1)
    for _ in range(4):
        rows = (shift * (1 + torch.randn(9, 3))).requires_grad_()
        pull = torch.randn(9, 3)
        with parts.batch_statistics(ours):
            found = ours(rows)
        expected = oracle(rows)
        torch.testing.assert_close(found, expected, atol=1e-4, rtol=1e-4)
        gradients = [torch.autograd.grad((each * pull).sum(), rows) for each in (found, expected)]
        torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-4)
    torch.testing.assert_close(ours.train()(rows), oracle.eval()(rows), atol=1e-4, rtol=1e-4)


def test_a_constant_feature_has_a_finite_gradient():
    norm = parts.BatchRenorm(2, warmup_steps=0)
    for _ in range(2):
        rows = torch.ones(4, 2, requires_grad=True)
        with parts.batch_statistics(norm):
            norm(rows).square().sum().backward()
        assert rows.grad.isfinite().all()


def test_the_defaults_are_sb3_contribs(set_up):
    oracle = sb3_contrib.CrossQ("MlpPolicy", "Pendulum-v1", device="cpu")
    oracle.train_freq = oracle.train_freq.frequency
    oracle.target_entropy = "auto"
    ours = dict(CrossQSettings())
    shared = {name for name in ours if hasattr(oracle, name) and "replay_buffer" not in name}
    assert len(shared) >= 12
    assert {name: ours[name] for name in shared} == {name: getattr(oracle, name) for name in shared}
    network = set_up("crossq", "InvertedPendulum-v5").model.policies["agent"].network
    assert [weight.shape[2] for weight in network.critics.weights] == [1024, 1024, 1]


@pytest.mark.slow
def test_a_subclass_is_compiled_and_resumes_exactly():
    class Mine(CrossQ):
        pass

    settings = {"policy_kwargs": NETWORK, "learning_starts": 8, "batch_size": 8}
    verdict = check_algorithm(Mine, "Pendulum-v1", **settings)
    outcomes = {check.name: check.outcome for check in verdict.checks}
    assert outcomes["compiled"] == outcomes["resumes"] == "ok"


@pytest.mark.parametrize(
    ("settings", "message"),
    [({"tau": 0.1}, "no such setting for crossq"), ({"batch_size": 1}, "more than one step")],
)
def test_what_it_cannot_do_is_refused(set_up, settings, message):
    with pytest.raises(InputError, match=message):
        set_up("crossq", "Pendulum-v1", **settings)
