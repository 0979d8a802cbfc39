"""Noisy layers, atoms, implicit quantiles, Munchausen's terms and the IMPALA CNN, by themselves."""

import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn, tensor
from torch.nn import functional
from torch.testing import assert_close

from touchline import InputError, parts


def test_a_noisy_layer_by_hand():
    layer = parts.NoisyLinear(2, 1)
    with torch.no_grad():
        layer.weight.copy_(tensor([[1.0, 2]]))
        layer.bias.fill_(3)
        layer.weight_std.copy_(tensor([[0.1, 0.2]]))
        layer.bias_std.fill_(0.5)
    features = tensor([[1.0, 10]])
    # The factors are 2 and -3 for the inputs, and -1 for the output.
    noise = tensor([4.0, -9, -1])
    assert layer(features).item() == 24
    assert layer(features, noise).item() == pytest.approx((1 - 0.2) + (2 + 0.6) * 10 + (3 - 0.5))


def test_noise_starts_as_in_the_paper():
    layer = parts.NoisyLinear(100, 7, std=0.5)
    assert layer.weight_std.unique().tolist() == layer.bias_std.unique().tolist()
    assert layer.bias_std[0].item() == pytest.approx(0.05)
    assert 0.09 < layer.weight.abs().max() <= 0.1


def test_a_rows_own_noise_acts_as_it_would_if_all_shared_it():
    torch.manual_seed(0)
    mlp = parts.NoisyMlp([3, 5, 2], layer_norm=True)
    features = torch.randn(4, 3)
    noise = torch.randn(4, mlp.noise_size)
    assert mlp.noise_size == (3 + 5) + (5 + 2)
    one_by_one = [mlp(row[None], draws)[0] for row, draws in zip(features, noise, strict=True)]
    assert_close(mlp(features, noise), torch.stack(one_by_one))


def test_a_projection_by_hand():
    atoms = parts.Atoms(3, -1, 1)
    # Beyond the low end, exactly on an atom, and a quarter of the way between two.
    projected = atoms.project(tensor([[-7, 0, 0.25]]), tensor([[0.1, 0.5, 0.4]]))
    assert_close(projected, tensor([[0.1, 0.5 + 0.3, 0.1]]))


@given(st.integers(2, 51), st.lists(st.floats(-20, 20), min_size=1, max_size=6))
def test_a_projection_keeps_the_mass_and_the_mean_of_the_clipped_returns(count, numbers):
    atoms = parts.Atoms(count, -3, 10)
    returns = tensor([numbers])
    chances = torch.arange(len(numbers)).float().softmax(0)[None]
    projected = atoms.project(returns, chances)
    assert projected.min() >= 0
    assert projected.sum().item() == pytest.approx(1, abs=1e-5)
    mean = (returns.clamp(-3, 10) * chances).sum().item()
    assert atoms.mean(projected[:, :, None]).item() == pytest.approx(mean, abs=1e-4)


def test_the_categorical_loss_by_hand():
    log_probs = tensor([[0.25, 0.25, 0.5]]).log()
    loss = parts.categorical_losses(log_probs, tensor([[0.0, 0.75, 0.25]]))
    assert loss.item() == pytest.approx(0.75 * math.log(3) + 0.25 * math.log(0.5))


def test_the_quantile_loss_at_given_levels_by_hand():
    losses = parts.quantile_losses(tensor([[0.0, 1]]), tensor([[0.5, 3]]), tensor([[0.1, 0.8]]))
    # The errors are 0.5 and 3, then -0.5 and 2. Their Huber losses are 0.125, 2.5, 0.125 and 1.5.
    assert_close(losses, tensor([[0.1 * (0.125 + 2.5) / 2, (0.2 * 0.125 + 0.8 * 1.5) / 2]]))


def test_a_level_is_embedded_by_hand():
    embedding = parts.QuantileEmbedding(2, n_cosines=3)
    with torch.no_grad():
        embedding.linear.weight.copy_(tensor([[1.0, 2, 4], [0, -1, 0]]))
        embedding.linear.bias.zero_()
    # At 0 the cosines are 1, 1 and 1. At 2/3 they are 1, -0.5 and -0.5.
    embedded = embedding(tensor([[10.0, 100]]), tensor([[0, 2 / 3]]))
    assert_close(embedded, tensor([[[70.0, 0], [0, 50]]]))


def test_munchausens_terms_by_hand():
    values = tensor([[0.5 * math.log(3), 0], [9, 0]])
    policy, log_policy = parts.soft_policy(values, 0.5)
    assert_close(policy[0], tensor([0.75, 0.25]))
    assert_close(log_policy[0], 0.5 * tensor([0.75, 0.25]).log())
    bonus = parts.munchausen_bonus(values, tensor([1, 1]), 0.5, scale=0.9, floor=-1)
    assert_close(bonus, tensor([0.9 * 0.5 * math.log(0.25), -0.9]))


@pytest.mark.parametrize("temperature", [1e-9, 0.03, 100])
def test_an_illegal_action_has_no_chance_and_adds_no_entropy(temperature):
    values = parts.legal_values(tensor([[1e4, 1e6, 1e4]]), tensor([[True, False, True]]))
    policy, log_policy = parts.soft_policy(values, temperature)
    assert policy.tolist() == [[0.5, 0, 0.5]]
    assert (policy * log_policy).sum().item() == pytest.approx(-temperature * math.log(2))


@pytest.mark.parametrize("scale", [1e-6, 1, 1e6])
@pytest.mark.parametrize("rows", [1, 16, 64])
def test_spectral_norms_are_the_largest_singular_values(rows, scale):
    torch.manual_seed(0)
    matrices = scale * torch.randn(4, rows, 9 * rows)
    expected = torch.linalg.matrix_norm(matrices, 2)
    assert_close(parts.spectral_norms(matrices), expected, rtol=2e-3, atol=0)


def test_a_spectral_norms_gradient_and_hard_cases():
    matrices = tensor([[[3.0, 0], [0, -4]], [[1, -1], [-1, 1]], [[2, 0], [0, 2]], [[0, 0], [0, 0]]])
    norms = parts.spectral_norms(matrices.requires_grad_())
    assert_close(norms, tensor([4.0, 2, 2, 0]))
    norms.sum().backward()
    assert_close(matrices.grad[0], tensor([[0.0, 0], [0, -1]]))
    assert matrices.grad.isfinite().all()


@pytest.mark.parametrize("sides", [(84, 84), (75, 140)])
def test_the_impala_cnn_is_the_one_that_torchs_own_layers_make(sides):
    torch.manual_seed(0)
    settings = parts.ImpalaSettings(
        channels=(3, 4, 4), spectral_norm=True, pooled_side=6, features_dim=None
    )
    cnn = parts.ConvNet((*sides, 2), settings, layer_norm=False)
    layers = (layer for layer in cnn.modules() if isinstance(layer, nn.Conv2d))

    def normalised(images):
        layer = next(layers)
        weight = layer.weight / torch.linalg.matrix_norm(layer.weight.flatten(1), 2)
        return functional.conv2d(images.relu(), weight, layer.bias, padding=1)

    images = expected = torch.randn(2, 2, *sides)
    for _ in range(3):
        expected = functional.max_pool2d(next(layers)(expected), 3, 2, padding=1)
        for _ in range(2):
            expected = expected + normalised(normalised(expected))
    expected = functional.adaptive_max_pool2d(expected.relu(), 6).permute(0, 2, 3, 1).flatten(1)
    assert cnn.width == 6 * 6 * 4
    assert_close(cnn(images), expected, atol=1e-3, rtol=1e-3)


@given(st.integers(1, 12), st.integers(1, 5), st.integers(1, 3), st.booleans())
def test_an_impala_cnn_knows_its_width_or_refuses_the_image(side, kernel, stride, max_pool):
    settings = parts.ImpalaSettings(
        channels=(1, 2),
        kernels=kernel,
        strides=(stride, 1),
        blocks=(0, 1),
        max_pool=max_pool,
        pooled_side=4,
        features_dim=None,
    )
    try:
        cnn = parts.ConvNet((side, 9, 1), settings, layer_norm=False)
    except InputError:
        assert kernel % 2 == 0  # an odd kernel is padded to keep the sides
    else:
        assert cnn(torch.zeros(1, 1, side, 9)).shape == (1, cnn.width)
