"""A report's times follow the rounds, branches, grids and DMAs of the run."""

import json

import pytest
from support import output_of

LOOPS = """
def static(x, w): return jax.lax.fori_loop(0, 40, lambda i, x: x @ w, x)
def traced(x, w, n): return jax.lax.fori_loop(0, n, lambda i, x: x @ w, x)
def until(x, w):
    going = lambda state: (state[0] < 40) & (state[1][0, 0] == 0)
    return jax.lax.while_loop(going, lambda state: (state[0] + 1, state[1] @ w), (0, x))
def endless(x, w): return jax.lax.while_loop(lambda x: x[0, 0] > 1, lambda x: x @ w, x)
def branch(x, w, wanted): return jax.lax.cond(wanted, static, lambda x, w: x, x, w)
x, w = jnp.zeros((8, 2048), jnp.bfloat16), jnp.zeros((2048, 2048), jnp.bfloat16)
results = [jax.jit(f)(x, w) for f in (static, until, endless)]
results += [jax.jit(traced)(x, w, n) for n in (20, 60)]
results += [jax.jit(branch)(x, w, wanted) for wanted in (True, False, False, False)]
jax.block_until_ready(results)
"""
EXPERTS = """
from jax.experimental.pallas.ops.tpu.megablox import gmm
def plain(x, w, sizes): return jax.lax.ragged_dot(x, w, sizes)
def kernel(x, w, sizes): return gmm(x, w, sizes, jnp.bfloat16, (512, 1024, 1024))
def half(x, w, sizes): return kernel(x, w, sizes)
def routed(x, w): return kernel(x, w, jnp.bincount(jnp.argmax(x[:, :8], 1), length=8))
x, w = jnp.zeros((32768, 4096), jnp.bfloat16), jnp.zeros((8, 4096, 4096), jnp.bfloat16)
rows = {plain: 4096, kernel: 4096, half: 2048}
results = [jax.jit(f)(x, w, jnp.full(8, count)) for f, count in rows.items()]
jax.block_until_ready([results, jax.jit(routed)(x, w)])
"""
PAGES = """
from jax.experimental.pallas.ops.tpu.ragged_paged_attention import ragged_paged_attention
queries = jnp.zeros((32, 32, 128), jnp.bfloat16)
pages = jnp.zeros((1024, 128, 16, 128), jnp.bfloat16)
for length in 512, 2048, 4096:
    def attend(*arrays):
        return ragged_paged_attention(*arrays, num_kv_pages_per_block=4, num_queries_per_block=8)
    attend.__name__ = f"context_{length}"
    tables = jnp.full(32, length), jnp.arange(1024).reshape(32, 32), jnp.arange(33), jnp.array([32])
    jax.jit(attend)(queries, pages, *tables).block_until_ready()
"""


def times(code, folder, **variables):
    file = folder / "report.json"
    output_of(
        code, **{"SOFTTPU_DRY": "1", "SOFTTPU_SLICE": "v5e-1"} | variables, SOFTTPU_REPORT=str(file)
    )
    programs = json.loads(file.read_text())["programs"]
    return {program["name"].removeprefix("jit_"): program["time"] for program in programs}


def products(time):
    return sum(op["runs"] for op in time["ops"] if op["kind"] == "convolution fusion")


@pytest.mark.parametrize("dry", ["0", "1"])
def test_loops_and_branches_take_the_mean_of_their_runs(dry, tmp_path):
    time = times(LOOPS, tmp_path, SOFTTPU_DRY=dry)
    counts = {name: products(time[name]) for name in ("static", "traced", "until", "branch")}
    assert counts == {"static": 40, "traced": 40, "until": 40, "branch": 10}
    assert time["traced"]["seconds"] == pytest.approx(time["static"]["seconds"], rel=0.1)
    assumed = {name: [entry["text"] for entry in time[name]["assumptions"]] for name in time}
    assert assumed["traced"] == assumed["branch"] == []
    if dry == "1":
        assert assumed["until"] == [
            "the loop at <string>:7 takes 40 iterations, which is its bound"
        ]
        assert time["endless"]["uncounted_loops"] == ["the loop at <string>:8 takes 1 iteration"]
    else:
        assert assumed["until"] == assumed["endless"] == []


def test_the_user_can_set_what_is_assumed(tmp_path):
    time = times(LOOPS, tmp_path, SOFTTPU_ASSUME="<string>:7=10, <string>:8=80")
    for name, rounds in {"until": 10, "endless": 80}.items():
        assert products(time[name]) == rounds
        assert (time[name]["assumptions"][0]["given"], time[name]["uncounted_loops"]) == (True, [])


def test_a_dynamic_grid_follows_its_groups_or_takes_them_to_be_even(tmp_path):
    time = times(EXPERTS, tmp_path)
    kernel = time["kernel"]["seconds"]
    assert kernel / time["plain"]["seconds"] == pytest.approx(1, rel=0.3)
    assert time["half"]["seconds"] / kernel == pytest.approx(0.5, rel=0.1)
    # Seven of its 64 tiles of rows are shared by two groups.
    assert time["routed"]["kernels"][0]["seconds"] / kernel == pytest.approx(71 / 64, rel=0.05)
    assert time["kernel"]["assumptions"] == [] != time["routed"]["assumptions"]


ROUTERS = """
from jax.experimental import pallas as pl
from jax.experimental.pallas.ops.tpu.megablox import gmm
def picking(scores, picks): picks[...] = scores[:, :8].astype(jnp.int32)
routers = {
    "top_k": lambda scores: jax.lax.top_k(scores, 8)[1],
    "argsort": lambda scores: jnp.argsort(scores)[:, -8:],
    "approximate": lambda scores: jax.lax.approx_max_k(scores, 8)[1],
    "kernel": pl.pallas_call(picking, jax.ShapeDtypeStruct((16, 8), jnp.int32)),
    "masked": lambda scores: jnp.where(scores[:, :1] > 0, jax.lax.top_k(scores, 8)[1], 127),
}
def run(name, router, product, devices=1):
    def layer(x, w):
        sizes = jnp.bincount(router(x[:16, :128].astype(jnp.float32)).ravel(), length=128)
        return product(x, w, jax.lax.psum(sizes, "d"))
    layer.__name__ = name
    mesh, rows = jax.sharding.Mesh(jax.devices()[:devices], "d"), jax.P("d")
    specs = {"in_specs": (rows, jax.P()), "out_specs": rows}
    layer = jax.shard_map(layer, mesh=mesh, check_vma=False, **specs)
    x = jnp.zeros((512 * devices, 2048), jnp.bfloat16)
    w = jnp.zeros((128, 2048, 1024), jnp.bfloat16)
    jax.jit(layer)(x, w).block_until_ready()
grouped = lambda x, w, sizes: gmm(x, w, sizes, jnp.bfloat16, (16, 2048, 1024))
for name, router in routers.items(): run(name, router, grouped)
run("shared", routers["top_k"], grouped, 4)
run("ragged", routers["top_k"], jax.lax.ragged_dot)
"""


def test_a_router_picks_at_random_so_few_tokens_read_only_some_experts(tmp_path):
    def experts_read(time):
        operands = time["kernels"][0]["operands"]
        return max(operand["moved"] for operand in operands) / 2**22

    time = times(ROUTERS, tmp_path, SOFTTPU_SLICE="v5e-4")
    for name in "top_k", "argsort", "approximate", "kernel", "masked":
        assert experts_read(time[name]) == pytest.approx(128 * (1 - (15 / 16) ** 16), rel=0.12)
    # Each device has tokens of its own.
    assert experts_read(time["shared"]) == pytest.approx(128 * (1 - (15 / 16) ** 64), rel=0.04)
    for name in "top_k", "shared", "ragged":
        (assumption,) = time[name]["assumptions"]
        assert assumption["text"].endswith("is made up: it picks at random among 128 experts")
    place = time["top_k"]["assumptions"][0]["place"]
    skewed = times(ROUTERS, tmp_path, SOFTTPU_SLICE="v5e-4", SOFTTPU_ASSUME=f"{place}=16")
    assert experts_read(skewed["top_k"]) == 16


def test_paged_attention_follows_its_context_lengths(tmp_path):
    time = times(PAGES, tmp_path)
    kernels = [time[f"context_{length}"]["kernels"][0] for length in (512, 2048, 4096)]
    assert [kernel["seconds"] / kernels[2]["seconds"] for kernel in kernels] == pytest.approx(
        [1 / 8, 1 / 2, 1], rel=0.1
    )
    # It must read all the pages.
    assert kernels[2]["hbm"] == pytest.approx(2**29 / 820e9, rel=0.25)


FROM_AN_EARLIER_PROGRAM = """
big, x = jnp.ones((1024, 1024)), jnp.zeros((512, 512), jnp.bfloat16)
n, sizes = jax.jit(lambda big: ((big[0, :9] > 0).sum(), (big[0, :8] * 64).astype(int)))(big)
def loop(n, x): return jax.lax.fori_loop(0, n, lambda i, x: x @ x, x)
def sometimes(n, x): return loop(n, x)
def real(n, x): return loop(n, x)
def branch(n, x): return jax.lax.cond(n > 0, lambda x: loop(4, x), lambda x: x, x)
def experts(sizes, x): return jax.lax.ragged_dot(x, jnp.stack([x] * 8), sizes)
calls = (loop, n), (sometimes, np.int32(0)), (sometimes, n), (real, 9)
calls += (branch, n), (experts, sizes)
jax.block_until_ready([jax.jit(f)(first, x) for f, first in calls])
"""


@pytest.mark.parametrize("zeros", ["0", "1"])
def test_a_made_up_count_is_listed_as_an_assumption(zeros, tmp_path):
    time = times(FROM_AN_EARLIER_PROGRAM, tmp_path, SOFTTPU_DRY_ZEROS=zeros)
    assert (products(time["real"]), time["real"]["assumptions"]) == (9, [])
    assert time["loop"]["uncounted_loops"] and time["sometimes"]["uncounted_loops"]
    assert products(time["branch"]) == 4
    assert time["branch"]["assumptions"] and time["experts"]["assumptions"]


def test_equal_calls_of_a_kernel_are_made_once(tmp_path):
    code = """
        from jax.experimental import pallas as pl
        def double(x, y): y[...] = 2 * x[...]
        x = jnp.ones((8, 128))
        call = jax.jit(pl.pallas_call(double, jax.ShapeDtypeStruct(x.shape, x.dtype)))
        def layers(x, y): return call(x) + call(x) * call(x) + call(y)
        assert jax.jit(layers)(x, 2 * x)[0, 0] == 10
    """
    assert len(times(code, tmp_path)["layers"]["kernels"]) == 2
