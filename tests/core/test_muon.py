"""Our optimiser beside torch's own Muon and Adam."""

import subprocess
import sys

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from codec.training.muon import Muon, split_by_shape

sides = st.integers(2, 24)


def moved(shape, optimiser_of, arrange=lambda tensor: tensor):
    """How five seeded gradients change a seeded weight. `arrange` gives both their shape and layout."""
    generator = torch.Generator().manual_seed(0)
    start, *gradients = (arrange(torch.randn(shape, generator=generator)) for _ in range(6))
    weight = start.clone().requires_grad_()
    optimiser = optimiser_of([weight])
    for gradient in gradients:
        weight.grad = gradient
        optimiser.step()
    return weight.detach() - start


def on_matrices(**options):
    return lambda weights: Muon(weights, [], 0.1, **options)


@given(sides, sides, st.booleans())
def test_a_matrix_moves_as_under_torchs_muon(rows, columns, rough):
    ours = moved((rows, columns), on_matrices(weight_decay=0.5, rough=rough))
    theirs = moved((rows, columns), lambda weights: torch.optim.Muon(weights, 0.1, 0.5, adjust_lr_fn="match_rms_adamw"))
    assert (ours - theirs).norm() < 0.05 * theirs.norm()  # theirs is rounded to bfloat16


@given(st.lists(sides, max_size=3))
def test_other_weights_move_as_under_torchs_adam(shape):
    ours = moved(shape, lambda weights: Muon([], weights, 0.1))
    torch.testing.assert_close(ours, moved(shape, lambda weights: torch.optim.Adam(weights, 0.1, (0.9, 0.99))))


@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last], ids=str)
def test_a_kernel_moves_as_the_matrix_of_its_outputs(layout):
    kernel = moved((8, 5, 3, 3), on_matrices(), lambda tensor: tensor.contiguous(memory_format=layout))
    torch.testing.assert_close(kernel.flatten(1), moved((8, 5, 3, 3), on_matrices(), lambda tensor: tensor.flatten(1)))


@given(sides, sides)
def test_each_matrix_of_a_stack_moves_as_it_would_alone(rows, columns):
    stack = moved((3, rows, columns), on_matrices(stacked=True, gain=2))
    alone = moved((3, rows, columns), on_matrices(gain=2), lambda tensor: tensor[1])
    torch.testing.assert_close(stack[1], alone, atol=1e-4, rtol=0)


def test_weights_with_no_gradient_or_one_of_zero_stay():
    weights = [torch.ones(shape, requires_grad=True) for shape in [(9, 9), (9,), (9, 9), (9,)]]
    for weight in weights[:2]:
        weight.grad = torch.zeros_like(weight)
    Muon(*split_by_shape(weights), 0.1).step()
    assert all((weight == 1).all() for weight in weights)


def test_thin_matrices_are_left_to_adam_and_frozen_weights_to_nobody():
    wide, kernel, thin, bias = (
        torch.ones(shape, requires_grad=True) for shape in [(8, 8), (8, 1, 3, 3), (3, 64), (8,)]
    )
    assert split_by_shape([wide, thin, torch.ones(8, 8), kernel, bias]) == ([wide, kernel], [thin, bias])


def test_finding_a_width_does_not_wait_for_torchs_compiler():
    program = """import sys, torch, codec
codec.find_width(torch.nn.Linear(9, 9), torch.nn.Linear(9, 9), torch.randn(9, 9), steps=2, k=1, tolerance=0.5)
assert "torch._dynamo" not in sys.modules"""
    subprocess.run([sys.executable, "-c", program], check=True)
