"""A step that is many launches is taken from the loop."""

import json
import sys

import pytest
from support import command

EAGER = """import jax.numpy as jnp, sys
weights = [jnp.full((4096, 4096), layer, jnp.bfloat16) for layer in range(int(sys.argv[1]))]
table, total = jnp.ones((4096, 1024), jnp.bfloat16), jnp.zeros(())
for step in range(1, 13):
    x = jnp.ones((2048, 4096), jnp.bfloat16)
    for w in weights:
        x = jnp.exp(x) - jnp.tanh(x @ w)
    loss = (x @ table).sum()
    if step % 3 == 0:
        print(jnp.sqrt(loss))
"""


def run(folder, layers, code=EAGER):
    report = folder / f"{layers}.json"
    words = "run", "--slice=v6e-1", "--dry", f"--report={report}", "--", sys.executable, "-c", code
    return command(*words, str(layers)).stderr, json.loads(report.read_text()), report


def test_a_round_is_neither_a_layer_nor_the_steps_between_two_logs(tmp_path):
    said, report, old = run(tmp_path, 8)
    loop = report["loop"]
    assert loop["is_step"] and loop["runs"] == 12
    assert f"A step of the loop (12 iterations, each of {loop['launches']} launches)" in said
    in_steps = [program for program in report["programs"] if program["runs"] >= 12]
    total = sum(program["runs"] * program["time"]["seconds"] for program in in_steps)
    assert loop["time"]["seconds"] == pytest.approx(total / 12, rel=0.01)
    assert loop["wall"]["busy"] == pytest.approx(total / 12, rel=0.01)
    done = command("diff", old, run(tmp_path, 9)[2])
    assert done.returncode == 1 and "loop on v6e-1 is worse" in done.stdout


def test_a_jitted_step_stays_the_step_beside_small_programs(tmp_path):
    code = """import jax, jax.numpy as jnp
step = jax.jit(lambda x: x @ x)
x, key = jnp.ones((8192, 8192)), jax.random.key(0)
for _ in range(5):
    key, own = jax.random.split(key)
    x = step(x)
    jnp.sqrt(jax.random.normal(own, (9,)).sum() ** 2 + 1) * 2 - 1"""
    said, report, _ = run(tmp_path, 0, code)
    assert not report["loop"]["is_step"] and "A step of jit__lambda" in said
