import html.parser
import json
import pathlib
import re
import subprocess
import sys

import pytest
from support import output_of, run_process

LLAMA = str(pathlib.Path(__file__).parents[2] / "examples/size_llama.py")
TRAIN = """
    def step(state, _):
        count, weights = state
        return (count + 1, jnp.tanh(weights @ weights)), weights.sum() + 1
    train = jax.jit(lambda state: jax.lax.scan(step, state, length=5), donate_argnums=0)
    state = 0, jax.device_put(np.broadcast_to(np.float32(1), (30_000, 30_000)))
    while state[0] < 15:
        state, losses = train(state)
    print(state[0], losses, jnp.isfinite(losses).all(), state[1][0, :2], jnp.arange(4).sum())"""


def test_small_things_are_computed_and_metrics_read_as_zeros():
    process = run_process(TRAIN, SOFTTPU_DRY="on")
    assert process.stdout == "15 [0. 0. 0. 0. 0.] True [0. 0.] 6\n"
    assert process.stderr.count("this is a dry run") == 1
    row = r"jit__lambda +3 +3.36G +3.36G +3.36G +3.36G +6.72G +15.75G +([\d.]+) s +fits"
    at_the_peak = 5 * 2 * 30_000**3 / 197e12
    assert at_the_peak < float(re.search(row, process.stderr)[1]) < 1.2 * at_the_peak
    assert re.search(r"f32\[30000,30000\]\S+  <string>:\d+, .*dot_general", process.stderr)


def test_callbacks_and_loops_on_skipped_data_end():
    code = """
        @jax.jit
        def f(x):
            jax.debug.print("{} {}", x.sum() + 1, jnp.arange(2))
            return jax.lax.while_loop(lambda y: y.sum() < 1, lambda y: y * 2, x)
        print(np.asarray(f(jnp.ones((600, 600)))).max())"""
    assert output_of(code, SOFTTPU_DRY="1", SOFTTPU_DRY_ZEROS="1") == "0.0 [0 1]\n0.0"


READS = """
    big = jnp.ones((2048, 2048))
    adapter, count = jax.jit(lambda w, a, n: (a + w @ a, n + 1))(big, jnp.ones((2048, 1)), 0)
    later, table = jax.jit(lambda a, n: (a + 1, jnp.arange(2048) + n))(adapter, count)
    loss = adapter.sum()
    rows = jax.NamedSharding(jax.sharding.Mesh(jax.devices(), "x"), jax.P("x"))
    host, row = later.sharding.with_memory_kind("pinned_host"), np.ones(2048, "f")
    def call_back(x, calls=True):
        hear = lambda: jax.debug.callback(lambda x: None, x)
        return jax.lax.cond(calls, hear, lambda: None) or jnp.int32(1)
    reads = {
        "skipped": lambda: big,
        "put": lambda: jax.device_put(np.ones((1024, 1024), "f")),
        "small": lambda: adapter,
        "from small": lambda: later,
        "from a scalar": lambda: jnp.ones(257) * loss,
        "under its control": lambda: jax.lax.cond(loss > 0, jnp.sin, jnp.cos, jnp.ones(257)),
        "through a callback": lambda: jax.pure_callback(lambda x: np.full(2048, x), row, loss),
        "in small shards": lambda: jax.jit(lambda: (big @ big)[0], out_shardings=rows)(),
        "resharded": lambda: jax.device_put(adapter, rows),
        "a replica's share": lambda: jax.lax.slice_in_dim(adapter, 256, 512),
        "on the host": lambda: jax.device_put(later, host),
        "on the CPU": lambda: jax.device_put(later, jax.devices("cpu")[0]),
        "callback of skipped": lambda: jax.jit(call_back)(big),
        "callback of small": lambda: jax.jit(call_back)(later),
        "ok: loss": lambda: loss,
        "ok: 1 KiB": lambda: jnp.ones(256) * loss,
        "ok: a glimpse": lambda: adapter[:4],
        "ok: real beside made up": lambda: table,
        "ok: callback of a metric": lambda: jax.jit(call_back)(loss),
        "ok: callback not taken": lambda: jax.jit(call_back)(big, False),
    }
    for name, read in reads.items():
        try:
            print(name, "|", np.asarray(read()).max(), flush=True)
        except jax.errors.JaxRuntimeError as error:
            print(name, "|", " ".join(str(error).split()), flush=True)
    import os; os._exit(0)  # JAX would raise the failed callbacks' errors again"""


def outcomes_of_reads(**variables):
    lines = output_of(READS, SOFTTPU_DRY="1", **variables).splitlines()
    assert len(lines) == 20
    return dict(line.split(" | ") for line in lines)


def test_nothing_made_up_can_be_read_but_metrics():
    outcomes = outcomes_of_reads()
    for name, outcome in outcomes.items():
        is_refused = re.search("This is a dry run.* has no real data.*--dry-zeros", outcome)
        assert bool(is_refused) != name.startswith("ok"), f"{name}: {outcome}"
    assert outcomes["ok: real beside made up"] == "2048"
    # Each shard is under the limit, so the message must say that the limit is on the whole.
    assert "with all their shards together" in outcomes["in small shards"]


def test_a_flag_brings_the_zeros_back():
    outcomes = outcomes_of_reads(SOFTTPU_DRY_ZEROS="1")
    assert [float(outcomes[name]) for name in ("skipped", "small", "from small")] == [0, 0, 1]
    assert not [outcome for outcome in outcomes.values() if "dry run" in outcome]


def test_names_stay_text_on_a_terminal():
    code = r"""
        name = "\x1b]0;title\x07\x9b2J\r"
        square = jax.named_scope(name)(lambda x: x @ x @ x)
        jax.jit(square)(jnp.ones((2048, 2048)))
        mesh = jax.sharding.Mesh(jax.devices(), "x")
        rows = jax.device_put(np.ones(64), jax.NamedSharding(mesh, jax.P("x")))
        jax.jit(jax.named_scope(name)(jnp.sort))(rows)
        jax.jit(square).lower(jax.ShapeDtypeStruct((10**5, 10**5), "f")).compile()"""
    said = run_process(code, SOFTTPU_DRY="1", SOFTTPU_GATHERED="warn").stderr
    warning, error, summary = re.split("Traceback|softtpu: HBM of", said)
    for text in warning, error, summary:
        assert r"\x1b]0;title\x07\x9b2J\x0d" in text
    assert not re.search("[\x1b\x07\x9b]", said)


def run_llama(*options):
    command = [
        sys.executable,
        "-m",
        "softtpu",
        "run",
        "--dry",
        *options,
        "--",
        sys.executable,
        LLAMA,
    ]
    return subprocess.run(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, check=False
    ).stdout


def test_llama_70b_fits_on_a_v5p_256(tmp_path):
    output = run_llama("--slice", "v5p-256", "--report", tmp_path / "llama.JSON")
    assert "69B weights on 128 x TPU v5" in output
    assert "step 3: loss 0.000" in output
    report = json.loads((tmp_path / "llama.JSON").read_text())
    step = report["programs"][0]
    assert (report["format_version"], step["name"], step["runs"], step["verdict"]) == (
        1,
        "jit_train_step",
        3,
        "fits",
    )
    assert step["hbm"]["arguments"] == pytest.approx(69e9 * 12 / 128, rel=0.01)
    assert step["gathered_ops"] == []
    assert step["hbm"]["total"] <= report["peak_bytes"] < report["hbm_limit"]


def test_llama_70b_is_refused_on_a_v5e_8():
    output = run_llama("--slice", "v5e-8")
    assert "of 15.75G hbm. Exceeded hbm capacity" in output
    assert re.search(r"jit_train_step .* does not fit \(exact\)", output)


def test_names_in_the_page_stay_text(tmp_path):
    name = "</td><script>alert(1)</script><img src=x>&amp;"
    code = "jax.jit(jax.named_call(lambda x: x @ x @ x, name=name))(np.ones((600, 600)))"
    output_of(
        f"name = {name!r}; exec(compile({code!r}, name, 'exec'))",
        SOFTTPU_REPORT=str(tmp_path / "report.html"),
    )
    tags, texts = set(), []
    parser = html.parser.HTMLParser()
    parser.handle_starttag = lambda tag, _: tags.add(tag)
    parser.handle_data = texts.append
    parser.feed((tmp_path / "report.html").read_text())
    assert "svg" in tags
    assert "img" not in tags and "alert(1)" not in texts
    assert any(text.count(name) == 2 for text in texts)


@pytest.mark.parametrize(
    ("report", "cause"),
    [("report.pdf", ".json or .html"), ("/none/report.json", "cannot be written")],
)
def test_a_bad_report_file_is_refused_at_the_start(report, cause):
    assert cause in run_process("jax.devices()", SOFTTPU_REPORT=report).stderr


CLOSES_OVER = """
    table = jnp.sin(jnp.arange(8192.0)[:, None] * jnp.arange(128.0))
    other, row = table + 1, table[0, :8].repeat(64)
    lookup = jax.jit(lambda x: (x * table + other).sum())
    print(lookup(jnp.ones((8192, 128))).shape)
    print(lookup.lower(table).compile().memory_analysis().generated_code_size_in_bytes >> 20)
    for array in table, jax.jit(lambda: row + 1)():
        try: np.asarray(array)
        except Exception as error: print("This is a dry run" in str(error))"""


def test_a_closure_over_skipped_arrays_takes_their_hbm_and_gives_no_data():
    assert output_of(CLOSES_OVER, SOFTTPU_DRY="1").split() == ["()", "8", "True", "True"]


def test_an_array_that_is_skipped_only_in_float32_is_not_taken_for_real():
    code = """
        x = jnp.asarray(np.ones((400, 1024), jnp.bfloat16))
        print(np.asarray(jax.jit(lambda x: x * 3 + 1)(x)).max())"""
    process = run_process(code, SOFTTPU_DRY="1")
    assert process.stdout == "4\n" or "This is a dry run" in process.stderr


def test_sampled_tokens_are_varied_valid_and_readable_at_any_batch_size():
    code = """
    mesh = jax.sharding.Mesh(jax.devices(), "x")
    whole = jnp.zeros((512, 32768), jnp.bfloat16)
    for logits in whole, jax.device_put(whole, jax.NamedSharding(mesh, jax.P(None, "x"))):
        for sample in (
            lambda x: x.argmax(-1),
            lambda x: jax.random.categorical(jax.random.key(0), x),
            lambda x: jnp.where(x[:, 0] > 0, 0, jax.lax.top_k(x, 4)[1][:, 0]),
        ):
            sample = jax.jit(sample)
            first, second = sample(logits), np.asarray(sample(logits)[:400])
            print(len(set(first.tolist())) > 400, 0 < first.min() <= first.max() < 32768,
                  (np.asarray(first)[:400] != second).any())
    for made_up in first * 1.0, (whole[:, 0] > 0).astype(int), jnp.argsort(whole):
        try: np.asarray(made_up)
        except Exception as error: print("has no real data" in str(error))"""
    assert output_of(code, SOFTTPU_DRY="1").split() == ["True"] * 21
