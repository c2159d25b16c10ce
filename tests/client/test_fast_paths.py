"""Paths that only some shapes take give the bits of the usual ones."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax


def normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype(np.float32)


def assert_same_bits(got, wanted):
    np.testing.assert_array_equal(
        np.asarray(got).view(np.uint32), np.asarray(wanted).view(np.uint32)
    )


def mixes(x, i):
    spread = x / jnp.sqrt((x * x).sum(-1, keepdims=True) + 1)
    return spread[::-1] * x.max(0) + jnp.arange(x.shape[1]) - x.prod(-1, keepdims=True) / 9


def rearranges(x, i):
    shifted = jnp.concatenate(
        [x[:, 1:], jnp.pad(x[1:, :1], ((1, 0), (0, 0)), constant_values=2)], 1
    )
    return (shifted.T.reshape(-1) * 0.5).reshape(x.shape) + x.sum()


def indexes(x, i):
    row = x[i % len(x)] * x.sum(0)
    updated = x.at[i].add(jnp.tanh(row), mode="drop")
    return lax.dynamic_update_slice(updated, updated[:1, :1] - row[:1], (i, i))


def branches(x, i):
    inner = lax.fori_loop(0, 2, lambda _, y: y * 0.5 + y.min(-1, keepdims=True), x)
    return lax.cond(i % 2 == 0, lambda: jnp.sort(inner, 1), lambda: inner - inner.sum(0))


@pytest.mark.parametrize("step", [mixes, rearranges, indexes, branches])
@pytest.mark.parametrize("shape", [(2, 2), (3, 5), (7, 2), (4, 12)])
def test_a_loop_over_many_short_rows_has_the_bits_of_one_over_a_few(step, shape):
    @jax.jit
    @jax.vmap
    def run(x):
        return lax.scan(lambda x, i: (step(x, i), x[0]), x, jnp.arange(5))

    x = normal(100, *shape)
    for whole, part in zip(run(x), run(x[-10:]), strict=True):
        assert_same_bits(whole[-10:], part)


@pytest.mark.parametrize("precision", ["default", "highest"])
@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.parametrize(
    ("batch", "rows", "depth", "columns"),
    [
        (1, 500, 3, 2),
        (1, 250, 131, 20),
        (1, 77, 300, 7),
        (70, 3, 3, 3),
        (70, 7, 5, 18),
        (3, 300, 2, 9),
    ],
)
def test_a_thin_product_has_the_bits_of_a_wide_one(batch, rows, depth, columns, dtype, precision):
    @jax.jit
    def multiply(a, b):
        return jnp.matmul(a, b, precision=precision, preferred_element_type=jnp.float32)

    a, b = (
        normal(batch, rows, depth).astype(dtype),
        normal(batch, depth, 4200, seed=1).astype(dtype),
    )
    whole = multiply(a, b)
    assert_same_bits(multiply(a, b[..., :columns]), whole[..., :columns])
    assert_same_bits(multiply(a[:, :3], b[..., 1:]), whole[:, :3, 1:])


@pytest.mark.parametrize("form", ["ik,kj->ij", "ik,jk->ij"])
@pytest.mark.parametrize("kind", ["float32 default", "float32 highest", "bfloat16 default"])
@pytest.mark.parametrize(("rows", "depth", "columns"), [(2, 131, 70), (13, 701, 600)])
def test_weights_that_stay_packed_keep_their_bits_and_follow_updates(
    rows, depth, columns, kind, form
):
    dtype, precision = kind.split()

    @jax.jit
    def multiply(x, w):
        return jnp.einsum(form, x, w, precision=precision, preferred_element_type=jnp.float32)

    x = normal(rows + 40, depth).astype(dtype)
    shape = (depth, columns) if form[3] == "k" else (columns, depth)
    w = jnp.asarray(normal(*shape, seed=1).astype(dtype))
    updates = lambda w: 1 - w, lambda w: w.at[3].set(7)
    for update in (None, *updates):
        w = jax.jit(update, donate_argnums=0)(w) if update else w
        wanted = np.asarray(multiply(x, w))[:rows]
        for _ in range(3):
            assert_same_bits(multiply(x[:rows], w), wanted)


@pytest.mark.parametrize("width", [24, 200])
def test_an_inner_loop_sees_the_weights_that_the_outer_one_changes(width):
    def outer(_, state):
        x, w = state
        return lax.fori_loop(0, 3, lambda _, x: jnp.tanh(x @ w), x), 0.25 - w

    state = wanted = normal(4, width), normal(width, width, seed=1)
    for _ in range(4):
        wanted = jax.jit(outer)(0, jax.device_get(wanted))
    assert_same_bits(lax.fori_loop(0, 4, outer, state)[0], wanted[0])


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.parametrize("form", ["ik,k->i", "ki,k->i", "bik,bk->bi", "bki,bk->bi", "bk,bk->b"])
@pytest.mark.parametrize(("rows", "depth"), [(70, 25), (9, 300), (35, 2100), (4500, 130)])
def test_a_matrix_times_a_vector_has_the_bits_of_a_sum(rows, depth, form, dtype):
    sizes, sides = {"b": 9, "i": rows, "k": depth}, form.partition("-")[0].split(",")
    a, b = (normal(*[sizes[k] for k in own], seed=len(own)).astype(dtype) for own in sides)

    def by_sum(a, b):
        spread = b.reshape([sizes[k] if k in sides[1] else 1 for k in sides[0]])
        return (a.astype("float32") * spread.astype("float32")).sum(sides[0].index("k"))

    by_dot = jax.jit(lambda a, b: jnp.einsum(form, a, b, preferred_element_type=jnp.float32))
    assert_same_bits(by_dot(a, b), jax.jit(by_sum)(a, b))


@pytest.mark.parametrize("types", ["int8 int8", "uint8 int8", "int16 int16", "uint8 uint8"])
@pytest.mark.parametrize("form", ["ik,kj->ij", "ki,jk->ij"])
@pytest.mark.parametrize(("rows", "depth", "columns"), [(16, 1201, 70), (40, 33, 17), (50, 256, 4)])
def test_products_of_narrow_integers_are_exact(rows, depth, columns, form, types):
    sizes = {"i": rows, "j": columns, "k": depth}
    random = np.random.default_rng(0)
    a, b = (
        random.integers(
            np.iinfo(dtype).min, np.iinfo(dtype).max, [sizes[k] for k in side], dtype, True
        )
        for side, dtype in zip(form[:5].split(","), types.split(), strict=True)
    )
    a[0], b[0] = np.iinfo(a.dtype).min, np.iinfo(b.dtype).min
    got = jnp.einsum(form, a, b, preferred_element_type=jnp.int32)
    np.testing.assert_array_equal(got, np.einsum(form, a, b, dtype=np.int64).astype(np.int32))


@pytest.mark.parametrize("how", ["add", "multiply", "max", "min"])
@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "int16", "uint8"])
@pytest.mark.parametrize("planes", [3, 21, 70])
def test_a_scatter_into_columns_has_the_bits_of_one_into_rows(planes, dtype, how):
    places = np.random.default_rng(0).integers(-2, 12, 700)
    x, updates = (np.abs(1 + normal(planes, n) / 9) * 2 for n in (10, 700))
    if "float" in dtype:
        updates /= 2
        updates[0, 5], updates[1, :9], x[2, 0] = np.nan, -0.0, 1e-40
    x, updates = x.astype(dtype), updates.astype(dtype)
    by_columns = getattr(jnp.asarray(x).at[:, places], how)(updates)
    twice = np.concatenate([x.T, x.T], 1), np.concatenate([updates.T, updates.T], 1)
    by_rows = getattr(jnp.asarray(twice[0]).at[places], how)(twice[1])[:, :planes].T
    assert np.asarray(by_columns).tobytes() == np.asarray(by_rows).tobytes()


@pytest.mark.parametrize("find", ["argmax", "argmin"])
@pytest.mark.parametrize("dtype", ["float32", "uint8"])
def test_the_first_extreme_of_a_short_outer_axis_wins(find, dtype):
    x = np.abs(normal(3, 5, 40)).round().astype(dtype)
    x[0, 2:4, :9] = np.nan if dtype == "float32" else 0
    np.testing.assert_array_equal(getattr(jnp, find)(x, 1), getattr(np, find)(x, 1))


@pytest.mark.parametrize("rows", [1, 8, 19])
@pytest.mark.parametrize("length", [2, 4, 6, 58, 256, 75])
def test_real_transforms_match_numpy(length, rows):
    x = normal(rows, length)
    np.testing.assert_allclose(jnp.fft.rfft(x), np.fft.rfft(x), atol=2e-5)
    spectrum = (x + 1j * normal(rows, length, seed=1))[:, : length // 2 + 1]
    np.testing.assert_allclose(
        jnp.fft.irfft(spectrum, length), np.fft.irfft(spectrum, length), atol=2e-6
    )


def permutes(state, i):
    a, b, c, log = state
    return (b, a + c, jnp.roll(a, 1), log.at[i, 3:].set(b[3:]))


def nests(state, i):
    a, b, c, log = state

    def inner(j, pair):
        x, log = pair
        return x * 0.5 + log[j], lax.dynamic_update_slice(log, x[None], (i + j, 0))

    a, log = lax.fori_loop(0, i % 3, inner, (a, log))
    return (a, a, b + c, log)


def chooses(state, i):
    a, b, c, log = state
    options = [
        lambda: (b, a, log),
        lambda: (a, a.cumsum(), lax.dynamic_update_slice(log, c[None], (i, 0))),
        lambda: (jnp.sort(c), b - log[i - 2], log),
    ]
    a, b, log = lax.switch(i % 4, options)
    return (a, b, c + a.max(), log)


@pytest.mark.parametrize("step", [permutes, nests, chooses])
@pytest.mark.parametrize("width", [67, 300])
def test_a_loop_of_small_steps_has_the_bits_of_its_rounds_run_one_by_one(step, width):
    state = (*(jnp.asarray(normal(width, seed=seed)) for seed in range(3)), jnp.ones((200, width)))
    got = jax.jit(lambda state: lax.fori_loop(0, 12, lambda i, s: step(s, i), state))(state)
    once = jax.jit(step)
    for i in range(12):
        state = once(state, i)
    for ours, wanted in zip(got, state, strict=True):
        assert_same_bits(ours, wanted)


def test_a_long_loop_of_small_steps_goes_on_where_it_paused():
    def count(_, x):
        return lax.fori_loop(0, 300, lambda _, y: jnp.roll(y, 1) + 1, x)

    got = jax.jit(lambda x: lax.fori_loop(0, 1000, count, x))(jnp.arange(100))
    np.testing.assert_array_equal(got, np.arange(100) + 300_000)


def test_the_gradient_of_indexing_in_a_branch_adds_where_it_should():
    def total(x):
        def add(i, sum):
            return sum + lax.cond(
                i % 3 == 0, lambda: x[i].sum(), lambda: 2 * x[jnp.stack([i, 0])].sum()
            )

        return lax.fori_loop(0, len(x), add, 0.0)

    wanted = np.where(np.arange(90) % 3 == 0, 1.0, 2.0)
    wanted[0] += 120
    np.testing.assert_array_equal(jax.grad(total)(normal(90, 4)), np.tile(wanted[:, None], 4))


@pytest.mark.parametrize("name", ["argmax", "argmin"])
@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "int8", "uint32", "bool"])
@pytest.mark.parametrize("axis", [0, 1])
def test_the_first_extreme_or_nan_of_a_long_axis_is_found(axis, dtype, name):
    x = np.abs(2 * normal(40, 50)).round().astype(dtype)
    x[5], x[:, 6] = 0, 0
    if "float" in dtype:
        x[3, 7] = x[3, 20] = x[30, 7] = np.nan
        x[8], x[9] = np.inf, -np.inf
    wanted = getattr(np, name)(x.astype(np.float64), axis)
    np.testing.assert_array_equal(getattr(jnp, name)(x, axis), wanted)


@pytest.mark.parametrize("dtype", ["uint8", "float32", "complex64"])
@pytest.mark.parametrize("shape", [(20_000,), (130, 140), (33, 40, 70)])
def test_short_rolls_of_one_array_wrap_around(shape, dtype):
    shifts = np.random.default_rng(0).integers(-2, 3, (5, len(shape))).tolist()
    shifts.append([size // 2 for size in shape])
    axes = tuple(range(len(shape)))
    x = np.abs(50 * normal(*shape)).astype(dtype)
    got = jax.jit(lambda x: [jnp.roll(jnp.roll(x, 1, 0), each, axes) for each in shifts])(x)
    for ours, each in zip(got, shifts, strict=True):
        np.testing.assert_array_equal(ours, np.roll(np.roll(x, 1, 0), each, axes))


@pytest.mark.parametrize("length", [2, 3, 10, 11])
@pytest.mark.parametrize("axis", [0, 1])
def test_arrays_that_are_padded_and_added_are_interleaved(axis, length):
    def interleave(even, odd, fillers):
        def spread(x, first, filler):
            edges = [(0, 0, 0)] * 2
            edges[axis] = (first, length - first - 2 * x.shape[axis] + 1, 1)
            return lax.pad(x, filler, edges)

        return spread(even, 0, fillers[0]) + spread(odd, 1, fillers[1])

    x = np.moveaxis(normal(length, 5), 0, axis)
    x[0, 0] = -0.0
    parts = [x.take(range(first, length, 2), axis) for first in (0, 1)]
    for fillers in (0.0, 0.0), (1.0, 2.0):
        got = jax.jit(interleave, static_argnums=2)(*parts, fillers)
        assert_same_bits(got, interleave(*parts, fillers))


def test_a_slice_of_a_concatenation_has_its_elements():
    cuts = [slice(0, 3), slice(1, 3), slice(2, 5), slice(3, 8, 2), slice(8, 9), slice(3, 3)]
    pieces = [normal(4, width, seed=width) for width in (3, 5, 1)]
    got = jax.jit(lambda pieces: [jnp.hstack(pieces)[1:, cut] for cut in cuts])(pieces)
    for ours, cut in zip(got, cuts, strict=True):
        np.testing.assert_array_equal(ours, np.hstack(pieces)[1:, cut])


@pytest.mark.parametrize("dtype", ["uint8", "int16", "float32"])
@pytest.mark.parametrize("shape", [(16, 301, 5), (3, 70, 133), (2, 9, 4, 7, 3), (3, 200, 2)])
def test_a_transpose_with_short_outer_axes_moves_each_element(shape, dtype):
    x = np.abs(50 * normal(*shape)).astype(dtype)
    np.testing.assert_array_equal(jax.jit(jnp.transpose)(x), x.T)


def test_a_few_long_columns_are_taken():
    x, columns = normal(3, 3000, 4), np.array([2, 0, 2])
    np.testing.assert_array_equal(jax.jit(lambda x, at: x[..., at])(x, columns), x[..., columns])


@pytest.mark.parametrize("precision", ["default", "highest"])
@pytest.mark.parametrize(("rows", "columns"), [(3, 31), (64, 64)])
@pytest.mark.parametrize("depth", [1024, 4999])
def test_a_deep_product_has_the_bits_of_a_wider_ones_corner(depth, rows, columns, precision):
    a, b = normal(depth, 70), normal(depth, 70, seed=1)

    def product(a, b):
        return jnp.einsum("ki,kj->ij", a, b, precision=precision)

    assert_same_bits(product(a[:, :rows], b[:, :columns]), product(a, b)[:rows, :columns])


def test_a_deep_product_of_bytes_is_exact():
    a, b = (50 * normal(3001, 24, seed=seed) for seed in range(2))
    a, b = a.clip(-127, 127).astype(np.int8), b.clip(-127, 127).astype(np.int8)
    got = jnp.einsum("ki,kj->ij", a, b, preferred_element_type=jnp.int32)
    np.testing.assert_array_equal(got, a.T.astype(np.int32) @ b.astype(np.int32))


@pytest.mark.parametrize("axis", [0, 1, 2])
def test_a_small_matrix_is_applied_along_any_axis(axis):
    x, gate = np.moveaxis(normal(2, 90, 70), 0, axis), normal(2, 2, seed=1)
    got = jax.jit(lambda gate, x: jnp.tensordot(gate, x, (1, axis)))(gate, x)
    assert_same_bits(got.reshape(2, -1), jnp.dot(gate, np.moveaxis(x, axis, 0).reshape(2, -1)))


@pytest.mark.parametrize("mode", ["reflect", "wrap", "edge"])
def test_padding_by_concatenations_has_numpys_elements(mode):
    x = normal(3, 9, 7)
    got = jax.jit(lambda x: jnp.pad(x, ((0, 0), (2, 12), (3, 1)), mode))(x)
    np.testing.assert_array_equal(got, np.pad(x, ((0, 0), (2, 12), (3, 1)), mode))


def test_the_gradient_of_indexing_in_nested_loops_adds_where_it_should():
    def total(x):
        def loop(count, add):
            return lax.fori_loop(0, count, lambda i, sum: sum + add(i), 0.0)

        return loop(5, lambda i: loop(6, lambda j: loop(3, lambda k: x[i + j + k].sum())))

    wanted = np.bincount(np.indices((5, 6, 3)).sum(0).ravel(), minlength=90)
    np.testing.assert_array_equal(jax.grad(total)(normal(90, 4)), np.tile(wanted[:, None], (1, 4)))


def test_an_inner_loop_that_reads_its_own_sum_still_starts_from_zeros():
    def inner(j, own):
        return own + jnp.zeros_like(own).at[j].set(own.sum() + 1)

    def outer(_, sum):
        return sum + lax.fori_loop(0, 3, inner, jnp.zeros_like(sum))

    got = jax.jit(lambda x: lax.fori_loop(0, 2, outer, x))(jnp.ones(100))
    np.testing.assert_array_equal(got, [3, 5, 9] + [1] * 97)
