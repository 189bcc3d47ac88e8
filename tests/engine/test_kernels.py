"""The fused kernels against plain torch, and plain torch against dense arithmetic."""

import multiprocessing
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import polars as pl
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from propsage.arrays.digests import digest_keys, find, index_digests
from propsage.arrays.ragged import Ragged, Sparse
from propsage.kernels import launch
from propsage.kernels.scratch import blank
from propsage.nn import ops, reference

widths = st.sampled_from([1, 5, 16, 32, 48, 64, 70])
seeds = st.integers(0, 2**31)
slopes = st.sampled_from([0.0, 0.2, 1.0])


def random_matrix(seed, targets, sources, edges, loops=False):
    generator = np.random.default_rng(seed)
    rows, slots = generator.integers(targets, size=edges), generator.integers(sources, size=edges)
    if loops:
        rows, slots = (np.append(ends, np.arange(targets)) for ends in (rows, slots))
    return Sparse(Ragged.from_entries(targets, rows, slots, generator.normal(size=len(rows)).astype("f4")), sources)


def tensors(seed, *shapes):
    generator = torch.Generator().manual_seed(seed)
    return [torch.randn(shape, generator=generator) for shape in shapes]


def with_gradients(function, inputs, dtype):
    inputs = [tensor.to(dtype).detach().requires_grad_() for tensor in inputs]
    out = function(*inputs)
    (direction,) = tensors(0, out.shape)
    return [out.detach(), *torch.autograd.grad(out, inputs, direction.to(dtype))]


def assert_same_as_reference(function, *inputs):
    """float32 takes the kernels, and float64 plain torch."""
    fused, plain = (with_gradients(function, inputs, dtype) for dtype in (torch.float32, torch.float64))
    for got, wanted in zip(fused, plain, strict=True):
        torch.testing.assert_close(got.double(), wanted, rtol=1e-4, atol=1e-4 * (1 + wanted.abs().sum().item() / 1e3))


@given(seeds, widths, slopes, st.integers(0, 60))
def test_aggregation(seed, width, slope, edges):
    matrix = random_matrix(seed, 7, 9, edges)
    states, bias, weights = tensors(seed, (9, width), (width,), (edges,))
    assert_same_as_reference(lambda x, b: ops.aggregate(matrix, x, b, slope), states, bias)
    assert_same_as_reference(lambda x, w: ops.aggregate(matrix, x, weights=w), states, weights)


@given(seeds, widths, slopes, st.integers(0, 60))
def test_attention(seed, width, slope, edges):
    matrix = random_matrix(seed, 7, 9, edges, loops=True)
    states, vectors, bias = tensors(seed, (9, width), (2, width), (width,))
    assert_same_as_reference(lambda *x: ops.attend(matrix, *x, slope), states, vectors / width**0.5, bias)


def test_attention_stays_exact_when_scores_are_huge():
    matrix = random_matrix(0, 30, 30, 200, loops=True)
    states, vectors, bias = tensors(1, (30, 16), (2, 16), (16,))
    assert (states @ vectors.T * 10).abs().max() > 88  # exp() of this overflows float32
    assert_same_as_reference(lambda *x: ops.attend(matrix, *x), states, vectors * 10, bias)


@given(seeds, widths, widths, st.lists(st.sampled_from([0, 1, 3, 4, 5, 1030]), min_size=1, max_size=4))
def test_grouped_products(seed, inner, width, sizes):
    spans, groups = ops.cut_spans(np.array(sizes))
    rows, matrices = tensors(seed, (sum(sizes), inner), (len(sizes), inner, width))
    assert_same_as_reference(lambda x, m: ops.multiply(x, spans, groups, m), rows, matrices)
    each = torch.einsum("ri,riw->rw", rows, matrices[np.arange(len(sizes)).repeat(sizes)])
    torch.testing.assert_close(ops.multiply(rows, spans, groups, matrices), each, rtol=1e-4, atol=1e-4)


def test_the_reference_equals_dense_arithmetic():
    matrix = random_matrix(0, 5, 5, 12, loops=True)
    states, vectors, bias = tensors(0, (5, 3), (2, 3), (3,))
    place = matrix.entries.rows, matrix.entries.slots
    dense, counts = np.zeros((2, 5, 5), np.float32)
    np.add.at(dense, place, matrix.entries.values)
    np.add.at(counts, place, 1)
    torch.testing.assert_close(
        reference.aggregate(matrix, states, bias, 0, None), (torch.tensor(dense) @ states + bias).relu()
    )
    scores = torch.nn.functional.leaky_relu(states @ vectors[0] + (states @ vectors[1])[:, None], 0.2)
    attention = (scores + torch.tensor(counts).log()).softmax(1)
    torch.testing.assert_close(reference.attend(matrix, states, vectors, bias, 1), attention @ states + bias)


def large_layer():
    matrix = random_matrix(0, 5000, 5000, 100_000, loops=True)
    inputs = tensors(0, (5000, 32), (32, 32), (2, 32), (32,))

    def layer(states, weights, vectors, bias):
        return ops.aggregate(
            matrix, ops.attend(matrix, ops.linear(states, weights / 8), vectors / 8, bias, 0.2), bias, 0
        )

    return [tensor.numpy().tobytes() for tensor in with_gradients(layer, inputs, torch.float32)]


def test_values_and_gradients_are_identical_on_any_number_of_threads(monkeypatch):
    results = []
    for count in (1, 2, 7):
        monkeypatch.setattr(launch, "threads", lambda count=count: count)
        results.append(large_layer())
    assert results[0] == results[1] == results[2]


def test_concurrent_callers_get_the_same_answer():
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda _: large_layer(), range(4))) == [large_layer()] * 4


def summed(matrix, states, answers):
    torch.set_num_threads(1)
    answers.put(ops.aggregate(matrix, states).numpy().tobytes()[:256])


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="this system cannot fork")
def test_kernels_run_after_a_fork():
    matrix, (states,) = random_matrix(0, 5000, 5000, 200_000), tensors(0, (5000, 16))
    wanted, context = ops.aggregate(matrix, states).numpy().tobytes()[:256], multiprocessing.get_context("fork")
    answers = context.Queue()
    child = context.Process(target=summed, args=(matrix, states, answers), daemon=True)
    child.start()
    assert answers.get(timeout=60) == wanted


def test_states_of_the_wrong_size_are_refused():
    with pytest.raises(ValueError, match="states of 9 nodes"):
        ops.aggregate(random_matrix(0, 7, 9, 20), torch.zeros(8, 16))


def test_scratch_memory_is_not_reused_while_a_view_lives():
    first = blank(1000, 64)
    first[:] = 1
    view = torch.from_numpy(first[10:])[5:]
    del first
    for _ in range(3):
        blank(1000, 64)[:] = 2
    assert (view == 1).all()


@given(st.lists(st.text(max_size=20), unique=True), st.lists(st.text(max_size=20)))
def test_lookups_are_exact(stored, wanted):
    digests, asked = (digest_keys(pl.Series(keys, dtype=pl.String), 3) for keys in (stored, stored + wanted))
    found = find(index_digests(digests)[0], digests, asked)
    assert found.tolist() == [stored.index(key) if key in stored else -1 for key in stored + wanted]
