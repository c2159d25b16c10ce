import pathlib
import sys

import jax
import jax.numpy as jnp
import models
import numpy as np
import ops
import pytest
from jax import lax
from jax.experimental import serialize_executable, topologies
from jax.sharding import PartitionSpec
from support import output_of


@pytest.mark.parametrize(
    "workload", ops.OPS + models.MODELS[2:3], ids=lambda workload: workload.name
)
def test_jax_can_print_the_compiled_program(workload):
    text = jax.jit(workload.function).lower(*workload.arguments(1)).compile().as_text()
    assert "ENTRY" in text


def test_the_printed_program_is_the_simplified_one():
    text = jax.jit(lambda x: jnp.tanh(x) + jnp.tanh(x)).lower(1.0).compile().as_text()
    assert text.count(" tanh(") == 1


def test_an_executable_survives_being_stored():
    compiled = jax.jit(lambda x: x * 3).lower(np.int32(1)).compile()
    loaded = serialize_executable.deserialize_and_load(
        *serialize_executable.serialize(compiled), execution_devices=jax.devices()[:1]
    )
    assert loaded(np.int32(5)) == 15


def test_a_mesh_of_one_device_takes_shardings_and_collectives():
    def body(x):
        return lax.psum(x, "a") + lax.all_gather(x, "a", tiled=True) + lax.axis_index("a")

    with jax.set_mesh(jax.make_mesh((1,), ("a",), devices=jax.devices()[2:3])):
        x = jax.device_put(np.arange(3), PartitionSpec("a"))
        result = jax.jit(jax.shard_map(body, out_specs=PartitionSpec("a")))(x)
    assert (result.tolist(), result.devices()) == ([0, 2, 4], {jax.devices()[2]})


def test_a_chain_of_many_ops_runs():
    def chain(x):
        for i in range(10_000):
            x = lax.add(lax.mul(x, np.uint32(3)), np.uint32(i))
        return x

    wanted = 1
    for i in range(10_000):
        wanted = (wanted * 3 + i) % 2**32
    assert int(jax.jit(chain)(np.uint32(1))) == wanted


def test_loops_nest_deeply():
    def nest(depth, x):
        if depth == 0:
            return x + 1
        return lax.while_loop(lambda y: y < 1, lambda y: nest(depth - 1, y), x)

    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(100_000)
    try:
        assert jax.jit(lambda x: nest(200, x))(0) == 1
    finally:
        sys.setrecursionlimit(limit)


def test_each_stage_can_be_dumped(tmp_path):
    output_of(
        "jax.jit(jnp.exp)(np.ones(3)).block_until_ready()", SOFTTPU_DUMP=str(tmp_path / "new")
    )
    files = {path.name.partition(".")[2]: path for path in pathlib.Path(tmp_path, "new").iterdir()}
    assert {"softtpu", "input.mlirbc", "device00.import.txt"} <= set(files)
    assert "stablehlo.exponential" in files["device00.import.txt"].read_text()
    assert "loop" in files[max(name for name in files if name.startswith("host"))].read_text()


def test_a_stored_executable_is_refused_on_another_slice():
    client = jax.devices()[0].client
    devices = jax._src.lib.xla_client.DeviceList(tuple(jax.devices()[:1]))
    other = topologies.get_topology_desc("v5e:2x2", "tpu").devices[0]
    x = jax.ShapeDtypeStruct((2,), "float32", sharding=jax.sharding.SingleDeviceSharding(other))
    executable = jax.jit(jnp.sin).lower(x).compile().runtime_executable()
    stored = executable.serialize()
    with pytest.raises(
        jax.errors.JaxRuntimeError, match=r"for v5e-4 \(2x2\), and cannot run on v5e-8"
    ):
        client.deserialize_executable(stored, devices)
