import contextlib

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.experimental import checkify, io_callback


@pytest.fixture(autouse=True)
def forget_failed_effects():
    jax._src.dispatch.runtime_tokens.clear()
    yield
    with contextlib.suppress(jax.errors.JaxRuntimeError):
        jax.effects_barrier()
    jax._src.dispatch.runtime_tokens.clear()


def test_debug_print_prints(capsys):
    jax.jit(lambda x: jax.debug.print("x is {}", x))(3)
    jax.effects_barrier()
    assert capsys.readouterr().out == "x is 3\n"


def test_a_pure_callback_takes_and_gives_several_arrays():
    x = jnp.arange(6.0).reshape(2, 3)
    shapes = (jax.ShapeDtypeStruct((2, 3), x.dtype), jax.ShapeDtypeStruct((), np.int32))
    turned, total = jax.jit(
        lambda x: jax.pure_callback(
            lambda a, b: (np.asarray(a).T, np.int32(b.sum())), shapes, x.T, x > 1
        )
    )(x)
    assert (turned.tolist(), total) == (x.tolist(), 4)


def test_ordered_callbacks_keep_their_order_across_loops_and_calls():
    seen = []

    @jax.jit
    def count(start):
        jax.lax.fori_loop(
            start,
            start + 5,
            lambda i, _: io_callback(lambda i: seen.append(int(i)), None, i, ordered=True),
            None,
        )

    for start in range(0, 250, 5):
        count(start)
    jax.effects_barrier()
    assert seen == list(range(250))


def test_a_callbacks_exception_reaches_the_caller():
    def fail(_):
        raise KeyError("the cause")

    with pytest.raises(Exception, match="the cause"):
        jax.jit(lambda x: jax.pure_callback(fail, x, x) + 1)(jnp.ones(2)).block_until_ready()
    assert jnp.ones(2).sum() == 2


def test_a_callback_may_use_the_device_that_waits_for_it():
    def double(x):
        return np.asarray(jax.device_put(np.asarray(x), jax.devices("tpu")[0]) * 2)

    assert jax.jit(lambda x: jax.pure_callback(double, x, x))(jnp.ones(2)).tolist() == [2, 2]


def test_checkify_reports_a_bad_index():
    error, _ = jax.jit(checkify.checkify(lambda x, i: x[i], checkify.index_checks))(jnp.ones(3), 7)
    assert "out-of-bounds" in error.get()


def test_a_mutable_ref_keeps_its_updates():
    ref = jax.new_ref(jnp.zeros(3))

    @jax.jit
    def bump(i):
        ref[i] += 1

    for i in (0, 2, 2):
        bump(i)
    assert ref[...].tolist() == [1, 0, 2]
