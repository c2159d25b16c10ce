"""Following each finding's advice saves about what it promised."""

import json
import re
import sys

import jax
import jax.numpy as jnp
import pytest
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu
from jax.sharding import NamedSharding
from jax.sharding import PartitionSpec as P
from support import command


def array(*shape, on=None, spec=(), dtype=jnp.float32):
    return jax.ShapeDtypeStruct(shape, dtype, sharding=on and NamedSharding(on, P(*spec)))


def check(kind, before, after):
    finding = next(finding for finding in before["findings"] if finding["kind"] == kind)
    if finding["bytes"]:
        saved = before["hbm"]["total"] - after["hbm"]["total"]
        assert saved == pytest.approx(finding["bytes"], rel=0.1)
    else:
        saved = before["time"]["seconds"] - after["time"]["seconds"]
        assert saved == pytest.approx(finding["seconds"], rel=0.25)
    assert (finding["file"], finding["line"] > 0) == (__file__, True)
    assert kind not in {finding["kind"] for finding in after["findings"]}


def test_padding(tpu_report):
    def total(x):
        return jnp.sum(x)

    padded, flat = array(130, 130, 130), array(130**3 // 1024, 1024)
    check("padding", tpu_report("v5e-1", total, padded), tpu_report("v5e-1", total, flat))


def test_a_replicated_array(tpu_mesh, tpu_report):
    mesh = tpu_mesh("v6e-16", data=16)
    whole, split = array(8192, 8192, on=mesh), array(8192, 8192, on=mesh, spec=["data"])

    def total(x):
        return jnp.sum(x)

    check("replicated", tpu_report(mesh, total, whole), tpu_report(mesh, total, split))


def test_a_missed_donation(tpu_report):
    def update(weights):
        return weights * 0.9

    weights, donating = array(4096, 4096), jax.jit(update, donate_argnums=0)
    check("donation", tpu_report("v4-8", update, weights), tpu_report("v4-8", donating, weights))


def test_an_exposed_collective(tpu_mesh, tpu_report):
    mesh = tpu_mesh("v5e-8", model=8)

    def layer(x, w):
        return x @ w

    def report(x_spec, w_spec):
        x, w = array(4096, 8192, on=mesh, spec=x_spec), array(8192, 8192, on=mesh, spec=w_spec)
        return tpu_report(mesh, layer, x, w)

    before = report([None, "model"], ["model"])
    (collective,) = before["time"]["collectives"]
    assert (collective["kind"], collective["axes"]) == ("all-reduce", "model")
    check("exposed", before, report([], [None, "model"]))


def test_an_op_that_gathers(tpu_mesh, tpu_report):
    mesh = tpu_mesh("v5e-8", rows=2, columns=4)

    def report(*spec):
        return tpu_report(mesh, lambda x: jnp.fft.rfft(x), array(2, 2**24, on=mesh, spec=spec))

    check("gathers", report("rows", "columns"), report("rows"))


def test_an_idle_core(tpu_report):
    def report(semantics):
        block = pl.BlockSpec((512, 512), lambda i: (i, 0))
        x = jax.ShapeDtypeStruct((512 * 256, 512), jnp.bfloat16)

        def eighth_power(x_ref, y_ref):
            y = x_ref[...]
            for _ in range(3):
                y = jnp.dot(y, y, preferred_element_type=jnp.float32).astype(y.dtype)
            y_ref[...] = y

        options = {"compiler_params": pltpu.CompilerParams(dimension_semantics=[semantics])}
        call = pl.pallas_call(
            eighth_power, x, grid=256, in_specs=[block], out_specs=block, **options
        )
        return tpu_report("v5p-8", lambda x: call(x), x)

    check("idle_core", report("arbitrary"), report("parallel"))


def test_recompiling_and_a_step_that_is_many_programs(tmp_path):
    def run(rows):
        code = f"""import jax, jax.numpy as jnp
@jax.jit
def train_step(x): return x.T @ x
@jax.jit
def evaluate(x): return x.T @ x
for step in range(8): train_step(jnp.ones(({rows}, 2048)))
for step in range(2): evaluate(jnp.ones((4096, 2048)))"""
        command("run", "--dry", "--report", tmp_path / "r.json", "--", sys.executable, "-c", code)
        report = json.loads((tmp_path / "r.json").read_text())
        steps = [program for program in report["programs"] if program["name"] == "jit_train_step"]
        assert report["programs"][report["step"]] in steps
        findings = report["programs"][report["step"]]["findings"]
        promised = sum(finding["compilations"] for finding in findings)
        return sum(step["compilations"] for step in steps), promised

    assert (run("2048 + step"), run(2048)) == ((8, 7), (1, 0))


def test_time_and_memory_are_split_by_scope_and_by_phase(tpu_report):
    def loss(w, x):
        with jax.named_scope("encoder"):
            x = jax.checkpoint(lambda w, x: jnp.tanh(jnp.tanh(x @ w) @ w))(w, x)
        with jax.named_scope("head"):
            return jnp.sum((x @ w) ** 2)

    w, x = (array(rows, 8192, dtype=jnp.bfloat16) for rows in (8192, 32768))
    report = tpu_report("v5e-1", jax.grad(loss), w, x)
    whole, time = report["breakdown"], report["time"]
    shares = {name: part["seconds"] / time["seconds"] for name, part in whole["phases"].items()}
    # Of ten matmuls.
    assert shares == pytest.approx(
        {"forward": 0.3, "backward": 0.5, "recomputation": 0.2}, abs=0.04
    )
    assert whole["scopes"]["encoder"]["seconds"] / time["seconds"] == pytest.approx(0.7, abs=0.04)
    assert time["model_utilisation"] == pytest.approx(0.8 * time["matrix_utilisation"])
    assert whole["bytes"] == pytest.approx(report["hbm"]["temporaries"], rel=0.1)
    assert all(isinstance(op[key], int) for op in time["ops"] for key in ("runs", "flops", "bytes"))


def test_a_library_s_line_is_named_beside_the_user_s(tpu_report):
    import flax.linen as nn

    attention, x = nn.MultiHeadDotProductAttention(8), array(8, 1024, 512)
    weights = jax.eval_shape(attention.init, jax.random.key(0), x)
    sources = tpu_report("v6e-1", lambda w, x: attention.apply(w, x), weights, x)["breakdown"]
    files = {(own["file"], own.get("library_file", "")[-18:]) for own in sources["sources"]}
    assert (__file__, "linen/attention.py") in files


@pytest.mark.parametrize(
    ("ending", "headline"),
    [
        ("", r"It fits on v5e-8, .* It uses only 1 of the 8 devices\."),
        ("1 / 0", r"It did not finish, .* most of its time is in jit_create, which takes about"),
    ],
)
def test_the_headline_does_not_pass_a_part_off_as_the_whole(ending, headline):
    code = f"""import jax
def create(): return jax.numpy.ones((4096, 4096))
jax.jit(create)().block_until_ready()
{ending}"""
    said = command("run", "--dry", "--slice=v5e-8", "--", sys.executable, "-c", code).stderr
    assert re.search(f"^softtpu: {headline}", said, re.M), said


def test_the_summary_leads_with_the_verdict_and_shows_what_is_computed_again():
    code = """import jax, jax.numpy as jnp
def loss(weights, x):
    for w in weights: x = jax.nn.gelu(x @ w) @ w.T
    return (x.astype("float32") ** 2).sum()
weights = [jnp.zeros((2048, 16384), "bfloat16") for _ in range(24)]
jax.jit(jax.grad(loss))(weights, jnp.zeros((49152, 2048), "bfloat16"))"""
    said = command("run", "--dry", "--slice=v6e-1", "--", sys.executable, "-c", code).stderr
    assert re.search(
        r"softtpu: It .* on v6e-1, with .* The step takes about .*\n\nsofttpu: HBM", said
    )
    assert re.search(r"recomputation [1-9].*\nTo fit, the compiler rematerialises \d", said)


def test_a_replicated_result_that_does_not_fit_is_a_finding():
    code = """import jax, jax.numpy as jnp
everywhere = jax.NamedSharding(jax.make_mesh((8,), ("x",)), jax.P())
jax.jit(lambda: [jnp.zeros((32768, 32768)) for _ in range(9)], out_shardings=everywhere)()"""
    said = command("run", "--dry", "--slice=v6e-8", "--", sys.executable, "-c", code).stderr
    assert "softtpu: It does not fit on v6e-8, with 36.00G" in said
    assert re.search("8 more arrays are replicated too.*save about 31.50G", said)
