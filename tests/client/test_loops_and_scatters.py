"""The paths for loops on single elements and for scatters with a body, against the CPU backend."""

import random
import re

import jax
import jax.numpy as jnp
import numpy as np
import patterns
import pytest
from jax import lax
from support import distance, normal, on, output_of

TYPES = [
    "float32",
    "bfloat16",
    "float16",
    "int8",
    "uint16",
    "int32",
    "int64",
    "float64",
    "complex64",
    "bool",
]


def assert_same(function, *arguments):
    with jax.enable_x64():
        jax.tree.map(
            np.testing.assert_array_equal,
            *(on(platform, function, *arguments) for platform in ("tpu", "cpu")),
        )


def small_integers(count, dtype):
    return np.round(normal(count) * 3).astype(np.int64).astype(jnp.dtype(dtype))


@pytest.mark.parametrize("dtype", TYPES)
def test_a_scan_of_scalars_of_each_type(dtype):
    assert_same(
        lambda x: lax.scan(lambda a, b: (jnp.where(a == b, a + b, b), a), x[0], x),
        small_integers(300, dtype),
    )


def test_a_long_loop_of_scalars_is_resumed_where_it_stopped():
    assert_same(
        lambda n: lax.fori_loop(0, n, lambda i, ab: (ab[1], ab[0] ^ (ab[1] + i)), (n, n)),
        np.int32(2_000_000),
    )


def test_a_loop_reads_what_it_has_just_written_and_clamps_its_indices():
    def step(i, table):
        above = lax.dynamic_slice(table, (i // 7 - 1, i % 9), (1, 1), allow_negative_indices=False)
        return lax.dynamic_update_slice(table, above + 1, (i // 7, i % 7))

    assert_same(
        lambda table: (lax.fori_loop(0, 60, step, table), table), np.arange(49).reshape(7, 7)
    )


def test_a_loop_that_swaps_elements_reads_the_old_ones():
    def swap(i, x):
        put = lax.dynamic_update_index_in_dim
        return put(put(x, x[i], 9 - i, 0), x[9 - i], i, 0)

    assert_same(lambda x: lax.fori_loop(0, 5, swap, x), np.arange(10))


@pytest.mark.parametrize("width", [1, 3, 40])
@pytest.mark.parametrize("dtype", ["float32", "int32", "int8", "float64"])
@pytest.mark.parametrize("method", ["max", "min", "multiply", "subtract"])
def test_a_scatter_combines_repeated_indices(method, dtype, width):
    indices = np.random.default_rng(0).integers(-10, 700, 2000)
    updates = small_integers(2000 * width, dtype).reshape(-1, width)
    if "float" in dtype:
        updates[::97] = np.nan
    assert_same(
        lambda i, u: getattr(jnp.ones((600, width), dtype).at[i], method)(u), indices, updates
    )


def test_a_large_scatter_adds_rows_in_order():
    random = np.random.default_rng(0)
    rows, updates = random.integers(101, size=5000), random.standard_normal((5000, 40), np.float32)
    wanted = np.zeros((101, 40), np.float32)
    np.add.at(wanted, rows, updates)
    np.testing.assert_array_equal(jnp.zeros((101, 40)).at[rows].add(updates), wanted)


@pytest.mark.parametrize("wanted", [False, True])
@pytest.mark.parametrize(
    "update",
    [
        lambda x, i: x.at[i].set(7.0),
        lambda x, i: x.at[jnp.stack([i, i, 1 - i]), 2:5].add(7.0),
        lambda x, i: jax.lax.dynamic_update_slice(x, jnp.full((3, 4), 7.0), (i, 999)),
    ],
)
def test_a_choice_of_an_update_copies_nothing(update, wanted):
    def both(x, i, wanted):
        x = jnp.where(wanted, update(x, i), x)
        return jnp.where(wanted, x, update(x, i + 1))

    arguments = normal(1024, 512), np.int32(1), wanted
    np.testing.assert_array_equal(on("tpu", both, *arguments), on("cpu", both, *arguments))
    compiled = jax.jit(both, donate_argnums=0).lower(*arguments).compile()
    assert compiled.cost_analysis()["bytes accessed"] < arguments[0].nbytes / 10


@pytest.mark.parametrize("family", patterns.FAMILIES, ids=lambda family: family.__name__)
def test_the_benchmarks_generated_programs_match_the_cpu(family):
    for seed in range(6):
        case = family(random.Random(seed))
        # The order of one element's updates is free, and so are the signs of factors.
        if re.search("scatter set|scatter .* bfloat16|^qr|^eigh", case.title):
            continue
        arguments = case.arguments(max(case.n // 4, 2))
        got, wanted = (on(name, case.function, *arguments) for name in ("tpu", "cpu"))
        for a, b in zip(jax.tree.leaves(got), jax.tree.leaves(wanted), strict=True):
            is_exact = np.issubdtype(a.dtype, np.integer) and "quantise" not in case.title
            assert distance(a, b) <= (0 if is_exact else 0.02), case.title


def test_the_gradient_of_indexing_in_a_loop_touches_only_its_rows(tmp_path):
    code = """
        def loss(x):
            rows = lambda i: x[i] * x[jnp.array([i, i // 2])].sum(0) + x[:1].sum(0)
            return jax.lax.fori_loop(0, len(x), lambda i, sum: sum + rows(i).sum(), 0.0)
        x = np.arange(300 * 128, dtype=np.float32).reshape(300, 128) % 5
        got = jax.jit(jax.grad(loss))(x)
        with jax.default_device(jax.devices("cpu")[0]):
            np.testing.assert_array_equal(got, jax.jit(jax.grad(loss))(x))
    """
    output_of(code, SOFTTPU_DUMP=str(tmp_path))
    (plan,) = tmp_path.glob("*host*tight_loops*")
    in_loops = [line for line in plan.read_text().splitlines() if line.startswith(" ")]
    assert any("put(" in line for line in in_loops)
    assert not [line for line in in_loops if "count=38400" in line or "copying" in line]


def test_the_gradient_of_setting_rows_in_a_loop_copies_nothing(tmp_path):
    code = """
        def loss(x):
            def step(i, rows): return rows.at[0, i].set(x[i] * x[i])
            rows = jax.lax.fori_loop(0, len(x), step, jnp.zeros((2, *x.shape)))
            return (rows * rows).sum()
        x = np.arange(300 * 128, dtype=np.float32).reshape(300, 128) % 5
        np.testing.assert_array_equal(jax.jit(jax.grad(loss))(x), 4 * x**3)
    """
    output_of(code, SOFTTPU_DUMP=str(tmp_path))
    (before,), (plan,) = tmp_path.glob("*host*simplify*"), tmp_path.glob("*host*tight_loops*")
    assert before.read_text().rindex("host.put") < before.read_text().rindex("dynamic_slice")
    in_loops = [line for line in plan.read_text().splitlines() if line.startswith(" ")]
    assert not [line for line in in_loops if "copying" in line]
