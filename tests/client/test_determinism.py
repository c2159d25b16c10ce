"""The bits depend on neither threads, nor the instruction set, nor compiling hot loops."""

import os
import pathlib
import platform
import re
import subprocess

import pytest
from support import output_of

ROOT = pathlib.Path(__file__).parents[2]
# A host that lacks an instruction set runs the next best in its place. The emulated builds run the
# AVX-512 loops on any x86 host.
NATIVE = [
    ("", "1", "auto", "never"),
    ("", "7", "auto", "always"),
    ("", "2", "avx512", "hot"),
    ("", "3", "avx2", "always"),
]
EMULATED = [
    ("_emulated_avx512", "2", "avx512", "never"),
    ("_emulated_avx512", "2", "avx512-bf16", "always"),
]
SETTINGS = [
    (build, {"SOFTTPU_THREADS": threads, "SOFTTPU_ISA": isa, "SOFTTPU_JIT": jit})
    for build, threads, isa, jit in NATIVE + EMULATED * (platform.machine() == "x86_64")
]
DIGESTS = """
    import hashlib
    from models import MODELS
    from ops import OPS
    from science import SCIENCE
    for workload in OPS + MODELS[:3] + SCIENCE[:-1]:
        results = jax.tree.leaves(jax.jit(workload.function)(*workload.arguments(1)))
        whole = b"".join(np.asarray(x).tobytes() for x in results)
        print(workload.name, hashlib.sha1(whole).hexdigest())
    x = jax.random.normal(jax.random.key(0), (16385, 67))
    mesh = jax.sharding.Mesh(jax.devices(), "x")
    spread = jax.device_put(x[1:], jax.NamedSharding(mesh, jax.P("x")))
    print(hashlib.sha1(np.asarray(spread.T @ spread).tobytes()).hexdigest())
    for y in x.sum(), x.sum(0), x.T @ x, jnp.dot(x.T, x, precision="highest"), x.T @ x[:, 0]:
        print(hashlib.sha1(np.asarray(y).tobytes()).hexdigest())"""


def digests(build, variables):
    library = str(ROOT / f"build/libtpu{build}.so")
    paths = {"PYTHONPATH": str(ROOT / "bench"), "TPU_LIBRARY_PATH": library}
    return output_of(DIGESTS, **paths, **variables).splitlines()


@pytest.mark.slow
def test_real_programs_give_the_same_bits():
    first, *others = (digests(*each) for each in SETTINGS)
    assert len(first) > 40
    for other in others:
        assert other == first


def test_generated_programs_give_the_same_bits():
    seeds = {"SEEDS": os.getenv("SAME_BITS_SEEDS", "150"), "FIRST_SEED": "1000000"}
    outputs = [
        subprocess.check_output(
            [ROOT / f"build/unit_tests{build}", "--gtest_filter=GeneratedPrograms.*"],
            env=os.environ | seeds | variables,
            text=True,
        )
        for build, variables in SETTINGS
    ]
    assert len({re.search(r"digest \w+", output)[0] for output in outputs}) == 1


# Generated programs sum only small integers, and have no transcendental function.
ROUNDING = """
    import hashlib
    from jax import lax
    random = np.random.default_rng(0)
    def uneven(*shape): return np.ldexp(random.normal(size=shape), random.integers(-9, 9, shape))
    def show(function, *arguments):
        results = jax.tree.leaves(jax.jit(function)(*arguments))
        print(hashlib.sha1(b"".join(np.asarray(y).tobytes() for y in results)).hexdigest())
    jax.config.update("jax_enable_x64", True)
    edges = [0, -0.0, np.inf, -np.inf, np.nan, 1e-39, 3e38, 1e-20]
    FUNCTIONS = "exp expm1 log log1p tanh sin cos tan sqrt rsqrt cbrt logistic round floor".split()
    for dtype in "float32", "bfloat16", "float16", "float64":
        x = np.concatenate([uneven(3001), edges]).astype(jnp.dtype(dtype))
        show(lambda x: [getattr(lax, f)(x) for f in FUNCTIONS] + [1 / x, x ** x[::-1]], x)
        for rows, columns in (67, 1031), (1031, 3), (5, 7):
            x = uneven(rows, columns).astype(x.dtype)
            show(lambda x: (x.sum(), x.sum(0), x.sum(1), x.cumsum(1), x @ x[0], x[:, 0] @ x), x)
    for dtype in "float32", "bfloat16", "int8", "int16", "int32":
        for m, k, n in (70, 301, 83), (33, 129, 16), (3, 515, 49), (9, 7, 5):
            a, b = (uneven(*shape).astype(jnp.dtype(dtype)) for shape in ((m, k), (k, n)))
            if "float" in dtype: a[0, :8], b[1, 1] = np.array(edges)[:k], 1e-39
            wide = "float32" if "float" in dtype else "int32"
            dot = lambda a, b, **options: jnp.dot(a, b, preferred_element_type=wide, **options)
            show(lambda a, b, c, d: (dot(a, b), dot(c.T, d.T), dot(a, b, precision="highest")),
                 a, b, a.T.copy(), b.T.copy())
    images, window = uneven(2, 5, 19, 19).astype("f"), uneven(21, 5, 3, 3).astype("f")
    show(lambda x, w: lax.conv(x, w, (1, 2), "SAME"), images, window)"""


def test_sums_products_and_functions_round_alike():
    first, *others = (
        output_of(ROUNDING, TPU_LIBRARY_PATH=str(ROOT / f"build/libtpu{build}.so"), **variables)
        for build, variables in SETTINGS[:1] + SETTINGS[len(NATIVE) :]
    )
    assert len(set(first.splitlines())) == 37
    for other in others:
        assert other.splitlines() == first.splitlines()
