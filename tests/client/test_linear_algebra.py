"""Factorisations and transforms at sizes that reach their blocked paths, against NumPy."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.linalg
from jax import lax
from support import distance, normal

each_type = pytest.mark.parametrize("dtype", [np.float32, np.complex64, np.float64])
each_size = pytest.mark.parametrize("size", [1, 17, 150])


@pytest.fixture(autouse=True)
def x64_if_needed(request):
    wide = "dtype" in request.fixturenames and request.getfixturevalue("dtype") == np.float64
    with jax.enable_x64(wide):
        yield


def close(got, wanted, dtype):
    return distance(got, wanted) < 200 * np.finfo(dtype).eps


def adjoint(a):
    return np.conj(np.swapaxes(a, -1, -2))


def positive_definite(size, dtype):
    a = normal(2, size, size, dtype=dtype)
    return a @ adjoint(a) / size + np.eye(size, dtype=dtype)


@each_type
@each_size
def test_cholesky(size, dtype):
    a = positive_definite(size, dtype)
    assert close(jnp.linalg.cholesky(a), np.linalg.cholesky(a), dtype)
    assert np.isnan(jnp.linalg.cholesky(-a)[:, -1, 0]).all()


@each_type
@pytest.mark.parametrize("lower", [False, True])
@pytest.mark.parametrize("transposed", "NTC")
def test_triangular_solve(dtype, lower, transposed):
    a, b = positive_definite(70, dtype)[0], normal(70, 33, dtype=dtype)
    got = jax.scipy.linalg.solve_triangular(a, b, transposed, lower)
    assert close(got, scipy.linalg.solve_triangular(a, b, transposed, lower), dtype)


@pytest.mark.parametrize("dtype", [np.float32, np.complex64])
@pytest.mark.parametrize("shape", [(150, 150), (90, 37), (37, 90)])
def test_lu(shape, dtype):
    a = normal(*shape, dtype=dtype)
    p, lower, upper = map(np.asarray, jax.scipy.linalg.lu(a))
    assert close(p @ lower @ upper, a, dtype)
    assert np.abs(lower).max() < 1.5


@each_type
@pytest.mark.parametrize("shape", [(2, 150, 150), (90, 37), (37, 90)])
@pytest.mark.parametrize("mode", ["reduced", "complete"])
def test_qr(shape, mode, dtype):
    a = normal(*shape, dtype=dtype)
    for got, wanted in zip(jnp.linalg.qr(a, mode), np.linalg.qr(a, mode), strict=True):
        assert close(got, wanted, dtype)


@each_type
@each_size
def test_eigh(size, dtype):
    a = positive_definite(size, dtype)
    values, vectors = map(np.asarray, jnp.linalg.eigh(a))
    assert close(values, np.linalg.eigvalsh(a), dtype)
    assert close(vectors * values[:, None] @ adjoint(vectors), a, dtype)


def test_unsorted_eigenvalues_leave_padding_at_the_end():
    a = np.pad(positive_definite(5, np.float32)[0], (0, 3))
    _, values = lax.linalg.eigh(a, sort_eigenvalues=False)
    assert (values[:5] > 0).all()
    assert (values[5:] == 0).all()


# Above 256 rows, JAX divides the spectrum and pads each part.
@pytest.mark.parametrize("dtype", [np.float32, np.complex64])
@pytest.mark.parametrize("rank", [20, 300])
def test_eigh_by_division(rank, dtype):
    factor = normal(300, rank, dtype=dtype)
    a = factor * np.float32(-1) ** np.arange(rank, dtype=np.float32) @ adjoint(factor)
    values, vectors = map(np.asarray, jnp.linalg.eigh(a))
    assert close(values, np.linalg.eigvalsh(a), dtype)
    assert close(vectors * values @ adjoint(vectors), a, dtype)


@pytest.mark.parametrize("dtype", [np.float32, np.complex64])
@pytest.mark.parametrize("shape", [(90, 50), (280, 330)])
def test_svd(shape, dtype):
    a = normal(*shape, dtype=dtype)
    u, s, vh = map(np.asarray, jnp.linalg.svd(a, full_matrices=False))
    assert close(u * s @ vh, a, dtype)


@pytest.mark.parametrize(
    "shape", [(1,), (4096,), (1009,), (3 * 5 * 7 * 11,), (100_000,), (12, 37, 50)]
)
def test_fft(shape):
    z, x = normal(*shape, dtype=np.complex64), normal(*shape)
    assert close(jnp.fft.fftn(z), np.fft.fftn(z), np.float32)
    assert close(jnp.fft.ifftn(z), np.fft.ifftn(z), np.float32)
    assert close(jnp.fft.rfftn(x), np.fft.rfftn(x), np.float32)
    assert close(jnp.fft.irfftn(np.fft.rfftn(x), shape), x, np.float32)


@pytest.mark.parametrize("sizes", [[40, 0, 3, 157], [1, 1, 1, 1], [0, 0, 0, 200]])
def test_ragged_dot_and_its_gradients(sizes):
    x, weights = normal(200, 24), normal(4, 24, 18)
    membership = np.zeros((200, 4), np.float32)
    membership[np.arange(sum(sizes)), np.repeat(range(4), sizes)] = 1

    def results(multiply):
        product, pull_back = jax.vjp(multiply, x, weights)
        return product, *pull_back(normal(200, 18))

    with jax.default_matmul_precision("highest"):
        got = results(lambda x, w: lax.ragged_dot(x, w, np.int32(sizes)))
        wanted = results(lambda x, w: jnp.einsum("mg,mk,gkn->mn", membership, x, w))
    assert all(close(a, b, np.float32) for a, b in zip(got, wanted, strict=True))
