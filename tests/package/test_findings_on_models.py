"""On realistic models, following each kind of finding saves within a fifth of its promise."""

import functools
import json
import pathlib
import runpy
import sys

import jax
import jax.numpy as jnp
import pytest
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu
from jax.experimental.pallas.ops.tpu import megablox
from jax.sharding import PartitionSpec as P
from support import command
from test_findings import array

EXAMPLES = pathlib.Path(__file__).parents[2] / "examples"
UNSHARDED = runpy.run_path(str(EXAMPLES / "unsharded.py"))


def transformer(tpu_report, mesh, spec_of, donates=True, batch=16, length=512, **sizes):
    """The report of a training step of a billion weights, whose specs follow from their names."""
    model = UNSHARDED["Model"](16, 2048, 8192, 16, batch, length, **sizes)
    makers = UNSHARDED["initial_state"], UNSHARDED["make_batch"]
    shapes = [jax.jit(make, static_argnums=0).eval_shape(model) for make in makers]

    def placed(path, leaf):
        spec = spec_of(getattr(path[-1], "key", ""))
        return array(*leaf.shape, on=mesh, spec=spec, dtype=leaf.dtype)

    state, batch = jax.tree.map_with_path(placed, shapes)
    step = functools.partial(UNSHARDED["train_step"].__wrapped__, model=model)
    outs = jax.tree.map(lambda leaf: leaf.sharding, state), None
    step = jax.jit(step, donate_argnums=[0] * donates, out_shardings=outs)
    return tpu_report(mesh, step, state, batch)


def data_parallel(name):
    return ["x"] * (name in ("inputs", "labels"))


def fully_sharded(name):
    return ["x"] if name in ("inputs", "labels", "embedding") else [None, "x"] * bool(name)


def check_model(kind, before, after):
    """One change follows all the findings of a kind."""
    found = [finding for finding in before["findings"] if finding["kind"] == kind]
    if found[0]["bytes"]:
        saved = before["hbm"]["total"] - after["hbm"]["total"]
        assert saved == pytest.approx(sum(own["bytes"] for own in found), rel=0.2)
    else:
        saved = before["time"]["seconds"] - after["time"]["seconds"]
        assert saved == pytest.approx(sum(own["seconds"] for own in found), rel=0.2)


def test_a_transformer_that_is_replicated_or_not_donated(tpu_mesh, tpu_report):
    mesh = tpu_mesh("v5p-16", x=8)
    replicated = transformer(tpu_report, mesh, data_parallel)
    undonated = transformer(tpu_report, mesh, data_parallel, donates=False)
    check_model("donation", undonated, replicated)
    check_model("replicated", replicated, transformer(tpu_report, mesh, fully_sharded))


def test_a_transformer_that_is_split_over_too_many_devices(tpu_mesh, tpu_report):
    mesh = tpu_mesh("v6e-16", x=16)
    heads = dict.fromkeys(["query", "key", "value", "up"], (None, None, "x"))
    specs = heads | {"mix": (None, "x"), "down": (None, "x"), "head": (None, "x")}
    split = transformer(tpu_report, mesh, lambda name: specs.get(name, ()), batch=256)
    assert split["time"]["communication"] > 0.5 * split["time"]["seconds"]
    check_model("exposed", split, transformer(tpu_report, mesh, fully_sharded, batch=256))


@pytest.mark.parametrize("slice_name", ["v5e-1", "v6e-1"])
def test_attention_that_stores_its_scores(tpu_report, slice_name):
    from jax.experimental.pallas.ops.tpu import splash_attention as splash

    def plain(query, key, value):
        scores = jnp.einsum("nqh,nkh->nqk", query, key, preferred_element_type=jnp.float32)
        return jnp.einsum("nqk,nkh->nqh", jax.nn.softmax(scores).astype(value.dtype), value)

    def flash(*arrays):
        names = "q", "kv", "kv_compute", "q_dkv", "kv_dkv", "kv_dkv_compute", "q_dq", "kv_dq"
        blocks = splash.BlockSizes(**{f"block_{name}": 1024 for name in names})
        mask = splash.MultiHeadMask([splash.FullMask((4096, 4096))] * 32)
        return splash.make_splash_mha_single_device(mask, block_sizes=blocks)(*arrays)

    def report(attend):
        def loss(w, x):
            arrays = jnp.einsum("td,adnh->anth", x, w)
            return jnp.sum(attend(*arrays).astype(jnp.float32) ** 2)

        w, x = array(3, 4096, 32, 128, dtype=jnp.bfloat16), array(4096, 4096, dtype=jnp.bfloat16)
        return tpu_report(slice_name, jax.grad(loss), w, x)

    before, after = report(plain), report(flash)
    check_model("stored_scores", before, after)
    assert "stored_scores" not in {finding["kind"] for finding in after["findings"]}


def test_a_slow_gather_in_dequantising_weights(tpu_report):
    def report(look_up):
        arguments = array(16), array(4096, 4096, dtype=jnp.uint8), array(512, 4096)
        return tpu_report("v6e-1", lambda table, codes, x: x @ look_up(table, codes), *arguments)

    gathered = report(lambda table, codes: table[codes])
    selected = report(lambda table, codes: (jax.nn.one_hot(codes, 16) * table).sum(-1))
    check_model("slow_gather", gathered, selected)


def test_a_step_that_cuts_its_batch_from_a_sharded_stream_of_tokens(tpu_mesh, tpu_report):
    mesh = tpu_mesh("v6e-16", x=16)
    model = UNSHARDED["Model"](12, 768, 3072, 12, batch=64, length=512)
    shapes = jax.jit(UNSHARDED["initial_state"], static_argnums=0).eval_shape(model)
    state = jax.tree.map(lambda leaf: array(*leaf.shape, on=mesh, dtype=leaf.dtype), shapes)

    def report(*shape):
        def step(state, stream, start):
            count = model.batch * model.length * shape[-1] // (1 << 29)
            tokens = jax.lax.dynamic_slice_in_dim(stream, start, count, -1)
            tokens = tokens.reshape(model.batch, model.length)
            tokens = jax.lax.with_sharding_constraint(tokens, jax.NamedSharding(mesh, P("x")))
            return UNSHARDED["train_step"](state, {"inputs": tokens, "labels": tokens}, model)

        stream = array(*shape, on=mesh, spec=["x"], dtype=jnp.int32)
        return tpu_report(mesh, step, state, stream, array(on=mesh, dtype=jnp.int32))

    check_model("gathers", report(1 << 29), report(16, 1 << 25))


def test_a_paged_cache_of_narrow_heads(tpu_report):
    """The kernel wants a head in the lanes. Two heads of 64 can share them."""

    def report(heads, width):
        def append(cache, new, places):
            def kernel(places, new, _, cache):
                pltpu.sync_copy(new, cache.at[pl.ds(places[pl.program_id(0)], 1)])

            whole = pl.BlockSpec(memory_space=pl.ANY)
            row = pl.BlockSpec((1, heads, width), lambda i, _: (i, 0, 0))
            grid = pltpu.PrefetchScalarGridSpec(1, (len(new),), [row, whole], whole)
            return pl.pallas_call(kernel, cache, grid_spec=grid, input_output_aliases={2: 0})(
                places, new, cache
            )

        cache, new = array(1 << 18, heads, width), array(64, heads, width)
        step = jax.jit(append, donate_argnums=0)
        return tpu_report("v6e-1", step, cache, new, array(64, dtype=jnp.int32))

    check_model("padding", report(16, 64), report(8, 128))


def llama_mlp(tpu_report, slice_name, blocks, semantics="parallel", buffers=2):
    """Llama 3 8B's feed-forward layer, with the matmul of Pallas's tutorial."""
    rows, depth, columns = blocks

    def kernel(left, right, target, total):
        @pl.when(pl.program_id(2) == 0)
        def _():
            total[...] = jnp.zeros_like(total)

        total[...] += jnp.dot(left[...], right[...], preferred_element_type=jnp.float32)

        @pl.when(pl.program_id(2) == pl.num_programs(2) - 1)
        def _():
            target[...] = total[...].astype(target.dtype)

    def matmul(x, w):
        mode = pl.Buffered(buffers)
        return pl.pallas_call(
            kernel,
            jax.ShapeDtypeStruct((len(x), w.shape[1]), x.dtype),
            grid=(len(x) // rows, w.shape[1] // columns, len(w) // depth),
            in_specs=[
                pl.BlockSpec((rows, depth), lambda i, j, k: (i, k)),
                pl.BlockSpec((depth, columns), lambda i, j, k: (k, j), pipeline_mode=mode),
            ],
            out_specs=pl.BlockSpec((rows, columns), lambda i, j, k: (i, j)),
            scratch_shapes=[pltpu.VMEM((rows, columns), jnp.float32)],
            compiler_params=pltpu.CompilerParams([semantics, "arbitrary", "arbitrary"]),
        )(x, w)

    def layer(x, gate, up, down):
        return matmul(jax.nn.silu(matmul(x, gate)) * matmul(x, up), down)

    shapes = (8192, 4096), (4096, 14336), (4096, 14336), (14336, 4096)
    return tpu_report(slice_name, layer, *(array(*own, dtype=jnp.bfloat16) for own in shapes))


@pytest.mark.parametrize(
    ("kind", "slice_name", "fault"),
    [
        ("idle_core", "v5p-8", {"semantics": "arbitrary"}),
        ("stall", "v5e-1", {"buffers": 1}),
        ("refetch", "v5e-1", {"blocks": (128, 1024, 1024)}),
        ("small_tile", "v5p-8", {"blocks": (256, 128, 256)}),
    ],
)
def test_a_llama_layer_with_its_own_matmul_kernel(tpu_report, kind, slice_name, fault):
    tuned = {"blocks": (1024, 512, 1024)}
    before, after = (llama_mlp(tpu_report, slice_name, **own) for own in (tuned | fault, tuned))
    check_model(kind, before, after)


def test_a_mixture_of_experts_with_megablox_s_default_tiles(tpu_report):
    def report(**options):
        def experts(x, up, down, sizes):
            hidden = jax.nn.gelu(megablox.gmm(x, up, sizes, x.dtype, **options))
            return megablox.gmm(hidden, down, sizes, x.dtype, **options)

        shapes = (32768, 4096), (8, 4096, 14336), (8, 14336, 4096)
        arrays = [array(*own, dtype=jnp.bfloat16) for own in shapes]
        return tpu_report("v5e-1", experts, *arrays, array(8, dtype=jnp.int32))

    before, after = report(), report(tiling=(512, 1024, 1024))
    promised = sum(own["seconds"] for own in before["findings"])
    assert before["time"]["seconds"] - after["time"]["seconds"] == pytest.approx(promised, rel=0.2)


FINE_TUNE = f"""import sys, time, jax, numpy as np
sys.path.insert(0, {str(EXAMPLES)!r})
from unsharded import *
faults = sys.argv[1:]
is_small = "dispatch" in faults or "small" in faults
model = Model(12, 256, 1024, 2, batch=512, length=256, classes=1000, is_vision=True)
if is_small: model = Model(2, 256, 1024, 4, batch=8, length=64, classes=1000, is_vision=True)
gradient = jax.jit(jax.value_and_grad(loss_of), static_argnums=2)
def update_op_by_op(state, batch, model):
    loss, gradients = gradient(state["weights"], batch, model)
    updates, moments = OPTIMISER.update(gradients, state["moments"], state["weights"])
    return dict(weights=optax.apply_updates(state["weights"], updates), moments=moments), loss
step = update_op_by_op if "dispatch" in faults else train_step
state = jax.jit(initial_state, static_argnums=0)(model)
def load(index):
    if not is_small and "late" not in faults: time.sleep(1 if "input" in faults else 0.05)
    length = model.length - 8 * index * ("recompiling" in faults)
    images = np.zeros((model.batch, length, 768), "f")
    return jax.device_put(dict(inputs=images, labels=np.zeros(model.batch, "i")))
batch = load(0)
for index in range(1, 43 - 30 * ("recompiling" in faults)):
    if index == 3: start = (loss.block_until_ready(), time.time())[1]
    state, loss = step(state, batch, model)
    if "prefetched" in faults: batch = load(index)
    if "blocking_read" in faults or "late" in faults: float(loss)
    if "prefetched" not in faults: batch = load(index)
loss.block_until_ready()
print((time.time() - start) / 40)
"""


@pytest.fixture(scope="module")
def fine_tune(tmp_path_factory):
    """Gives a step's time by the script's own clock, its findings, and its compilations."""
    folder = tmp_path_factory.mktemp("fine_tune")
    (folder / "job.py").write_text(FINE_TUNE)

    @functools.cache
    def run(*faults):
        options = "--slice=v5e-1", "--dry", f"--report={folder}/report.json"
        done = command("run", *options, sys.executable, folder / "job.py", *faults)
        report = json.loads((folder / "report.json").read_text())
        is_loop = report["loop"] and report["loop"]["is_step"]
        step = report["loop"] if is_loop else report["programs"][report["step"]]
        steps = [own for own in report["programs"] if own["name"] == step["name"]]
        return float(done.stdout), step["findings"], sum(own["compilations"] for own in steps)

    return run


@pytest.mark.parametrize(
    ("kind", "before", "after"),
    [
        ("input", ["input"], []),
        ("blocking_read", ["blocking_read"], []),
        ("transfer", ["late"], ["late", "prefetched"]),
        ("dispatch", ["dispatch"], ["small"]),
    ],
)
def test_a_fine_tune_that_leaves_its_devices_idle(fine_tune, kind, before, after):
    seconds, findings, _ = fine_tune(*before)
    promised = sum(own["seconds"] for own in findings if own["kind"] == kind)
    assert seconds - fine_tune(*after)[0] == pytest.approx(promised, rel=0.2)


def test_a_fine_tune_whose_batches_have_many_lengths(fine_tune):
    _, findings, compilations = fine_tune("recompiling")
    assert sum(own["compilations"] for own in findings) == compilations - fine_tune()[2] > 10
