"""One use of each part of the interface that changes between JAX's releases."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.experimental import pallas as pl
from jax.experimental import serialize_executable, topologies
from jax.experimental.pallas import tpu as pltpu
from jax.experimental.pallas.ops.tpu import flash_attention, splash_attention
from jax.sharding import AxisType, NamedSharding
from jax.sharding import PartitionSpec as P

X = np.arange(64 * 128, dtype=np.float32).reshape(64, 128) % 7


def test_a_gradient_through_a_scan_matches_the_cpu():
    def loss(w):
        noise = jax.random.normal(jax.random.key(0), X.shape)
        return lax.scan(lambda c, x: (jnp.tanh(c * w + x), c), w, noise)[1].sum()

    got = jax.jit(jax.grad(loss))(X[0] / 9)
    assert got.device.platform == "tpu"
    with jax.default_device(jax.devices("cpu")[0]):
        np.testing.assert_allclose(got, jax.jit(jax.grad(loss))(X[0] / 9), rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("kind", [AxisType.Auto, AxisType.Explicit])
def test_a_sharded_matmul(kind):
    mesh = jax.make_mesh((4, 2), ("x", "y"), axis_types=(kind, kind))
    a = jax.device_put(X, NamedSharding(mesh, P("x", None)))
    b = jax.device_put(X.T, NamedSharding(mesh, P(None, "y")))
    np.testing.assert_array_equal(jax.jit(lambda a, b: (a @ b).sum(0))(a, b), (X @ X.T).sum(0))


def test_collectives():
    mesh = jax.sharding.Mesh(jax.devices(), "x")
    total = jax.shard_map(lambda x: lax.psum(x, "x"), mesh=mesh, in_specs=P("x"), out_specs=P())
    np.testing.assert_array_equal(jax.jit(total)(X), X.reshape(8, 8, 128).sum(0))
    assert jax.pmap(lambda x: lax.pmax(x, "i"), "i")(np.arange(8)).tolist() == [7] * 8


def test_a_callback():
    np.testing.assert_array_equal(jax.jit(lambda x: jax.pure_callback(np.negative, x, x))(X), -X)


def test_linear_algebra():
    a = X[:8, :8] @ X[:8, :8].T + np.eye(8, dtype=np.float32)
    np.testing.assert_allclose(jnp.linalg.eigvalsh(a), np.linalg.eigvalsh(a), atol=1e-2)
    np.testing.assert_allclose(jnp.linalg.solve(a, a[0]), np.eye(8)[0], atol=1e-2)


def test_a_kernel_with_a_dma():
    def kernel(x, y, scratch, done):
        copy = pltpu.make_async_copy(x, scratch, done)
        copy.start()
        copy.wait()
        y[...] = scratch[...] + 1

    scratch = [pltpu.VMEM(X.shape, X.dtype), pltpu.SemaphoreType.DMA]
    specs = [pl.BlockSpec(memory_space=pl.ANY)]
    add = pl.pallas_call(
        kernel, jax.ShapeDtypeStruct(X.shape, X.dtype), in_specs=specs, scratch_shapes=scratch
    )
    np.testing.assert_array_equal(add(X), X + 1)


def test_the_library_attention_kernels():
    q = np.random.default_rng(0).standard_normal((1, 2, 256, 128), np.float32) / 8
    scores = np.exp(q @ q.swapaxes(2, 3)) * np.tri(256)
    wanted = scores / scores.sum(3, keepdims=True) @ q
    np.testing.assert_allclose(
        flash_attention.flash_attention(q, q, q, causal=True), wanted, atol=5e-3
    )
    mask = splash_attention.MultiHeadMask([splash_attention.CausalMask((256, 256))] * 2)
    splash = splash_attention.make_splash_mha_single_device(mask)
    np.testing.assert_allclose(splash(q[0], q[0], q[0]), wanted[0], atol=5e-3)


def test_memory_is_counted_and_runs_out():
    assert jax.jit(jnp.sin).lower(X).compile().memory_analysis().argument_size_in_bytes == X.nbytes
    assert jax.devices()[0].memory_stats()["bytes_limit"] > 15 << 30
    with pytest.raises(Exception, match="RESOURCE_EXHAUSTED"):
        jnp.ones((1 << 17, 1 << 17)).block_until_ready()


def test_host_memory_and_donation():
    host = jax.sharding.SingleDeviceSharding(jax.devices()[0], memory_kind="pinned_host")
    x = jax.device_put(jax.device_put(X, host), host.with_memory_kind("device"))
    np.testing.assert_array_equal(jax.jit(jnp.negative, donate_argnums=0)(x), -X)
    assert x.is_deleted()


def test_an_executable_is_stored_and_one_is_compiled_for_another_slice():
    stored = serialize_executable.serialize(jax.jit(jnp.negative).lower(X).compile())
    loaded = serialize_executable.deserialize_and_load(*stored, execution_devices=jax.devices()[:1])
    np.testing.assert_array_equal(loaded(X), -X)
    mesh = jax.sharding.Mesh(topologies.get_topology_desc("v5e:4x4", "tpu").devices, "x")
    x = jax.ShapeDtypeStruct((1024, 128), "float32", sharding=NamedSharding(mesh, P("x")))
    assert jax.jit(jnp.sin).lower(x).compile().memory_analysis().argument_size_in_bytes == X.nbytes
