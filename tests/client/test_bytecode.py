"""Damaged programs, given straight to the C interface, since jaxlib would not send them."""

import ctypes

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jaxlib.mlir.dialects import stablehlo
from softtpu import _library

COMPILE = 89
EXECUTABLE_DESTROY = 40


def compile_bytecode(bytecode):
    name, code, kind = (ctypes.create_string_buffer(text) for text in (b"v5e-1", bytecode, b"mlir"))
    program = (ctypes.c_size_t * 6)(
        48, 0, ctypes.addressof(code), len(bytecode), ctypes.addressof(kind), 4
    )
    topology = _library._call(_library._TOPOLOGY_CREATE, ctypes.addressof(name), 5, 0, 0, 0)[-1]
    try:
        executable = _library._call(COMPILE, topology, ctypes.addressof(program), 0, 0, 0, 0)[-1]
        _library._call(EXECUTABLE_DESTROY, executable)
    finally:
        _library._call(_library._TOPOLOGY_DESTROY, topology)


@pytest.fixture(scope="module")
def bytecode():
    def function(x, i):
        y = jax.lax.fori_loop(0, 3, lambda _, x: jnp.tanh(x @ x.T @ x), x)
        return jnp.sort(y[i].cumsum(0)).at[i].add(np.float32([1, 2, 3, 4]))

    lowered = jax.jit(function).lower(np.ones((3, 4), np.float32), np.arange(2))
    valid = stablehlo.serialize_portable_artifact_str(lowered.as_text(), "1.15.0")
    compile_bytecode(valid)
    return valid


def test_every_truncation_is_refused(bytecode):
    for length in range(len(bytecode)):
        with pytest.raises(ValueError, match="truncated|damaged"):
            compile_bytecode(bytecode[:length])
    assert jnp.arange(4).sum() == 6


def test_changed_bytes_compile_or_give_a_users_error(bytecode):
    random = np.random.default_rng(0)
    messages = []
    for place in list(range(len(bytecode))) * 4:
        changed = bytearray(bytecode)
        changed[place] ^= random.integers(1, 256)
        try:
            compile_bytecode(bytes(changed))
        except ValueError as error:
            messages.append(str(error))
    assert len(messages) > len(bytecode)
    assert not [message for message in messages if "internal error" in message.lower()]


def test_what_a_newer_client_writes_is_named(bytecode):
    with pytest.raises(ValueError, match="bytecode of version 60; softtpu reads up to"):
        compile_bytecode(bytecode[:4] + bytes([60 << 1 | 1]) + bytecode[5:])
    with pytest.raises(ValueError, match=r"does not support the op vhlo\.tanh_v9"):
        compile_bytecode(bytecode.replace(b"tanh_v2", b"tanh_v9"))
