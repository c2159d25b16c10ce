"""`softtpu.advise` and `softtpu advise`. bench/advice.py compares them with full sweeps."""

import dataclasses
import functools
import pathlib
import re
import runpy
import sys

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
import softtpu
from jax.sharding import PartitionSpec as P
from support import command

EXAMPLES = pathlib.Path(__file__).parents[2] / "examples"
UNSHARDED = runpy.run_path(str(EXAMPLES / "unsharded.py"))
STEP, MAKERS = UNSHARDED["train_step"], (UNSHARDED["initial_state"], UNSHARDED["make_batch"])


def shapes_of(model):
    return [jax.jit(make, static_argnums=0).eval_shape(model) for make in MAKERS]


def pasted(plan, **arguments):
    with jax.set_mesh(plan.mesh):  # which undoes the pasted call
        exec(plan.code, arguments)
    return {name: arguments[name] for name in ("in_shardings", "out_shardings")}


@pytest.mark.parametrize("experts", [0, 8])
def test_pasted_plans_have_their_figures_and_give_the_unsharded_results(experts):
    model = UNSHARDED["Model"](2, 128, 512, 8, batch=4, length=32, classes=256, experts=experts)
    state, batch = (jax.jit(make, static_argnums=0)(model) for make in MAKERS)
    plans = softtpu.advise(STEP, state, batch, model, plans=4)
    assert len({plan.description for plan in plans}) == 4
    wanted = jax.jit(STEP.__wrapped__, static_argnums=2)(state, batch, model)
    for plan in plans:
        shardings = pasted(plan, state=state, batch=batch)
        assert shardings == {"in_shardings": plan.in_shardings, "out_shardings": plan.out_shardings}
        step = jax.jit(STEP.__wrapped__, static_argnums=2, donate_argnums=0, **shardings)
        arguments = jax.device_put(jax.device_get((state, batch)), plan.in_shardings)
        compiled = step.lower(*arguments, model).compile()
        assert compiled.cost_analysis()["optimal_seconds"] == pytest.approx(plan.seconds, rel=1e-4)
        memory = compiled.memory_analysis()
        used = memory.argument_size_in_bytes + memory.temp_size_in_bytes
        assert used == pytest.approx(plan.hbm, rel=0.02)
        new, loss = compiled(*arguments)
        assert loss == pytest.approx(wanted[1], rel=1e-3)
        moments = [np.asarray(own["moments"][0].mu["head"]) for own in (new, wanted[0])]
        assert np.linalg.norm(moments[0] - moments[1]) < 0.05 * np.linalg.norm(moments[1])


def test_a_small_batch_is_made_up_for_by_splitting_the_model():
    model = dataclasses.replace(UNSHARDED["MODELS"]["long"], length=8192)
    best = softtpu.advise(STEP, *shapes_of(model), model, slice="v5p-32", plans=1)[0]
    assert best.verdict == "fits" and re.search("tensor|sequence", best.description)
    one = softtpu.advise(STEP, *shapes_of(model), model, slice="v5p-8", plans=1)[0]
    assert best.seconds < 0.4 * one.seconds


def test_only_replicas_cross_the_slow_network_between_slices():
    model = UNSHARDED["MODELS"]["dense"]
    best = softtpu.advise(STEP, *shapes_of(model), model, slice="2xv5e-64", plans=1)[0]
    assert best.description.startswith("data 2 x FSDP 64")
    assert {device.slice_index for device in best.mesh.devices[0].flat} == {0}


class Blocks(nn.Module):
    @nn.compact
    def __call__(self, x):
        for index in range(6):
            up = nn.Dense(16384, dtype=jnp.bfloat16, name=f"layer_{index}_up")
            x += nn.Dense(4096, dtype=jnp.bfloat16, name=f"layer_{index}_down")(nn.relu(up(x)))
        return x


def test_layers_that_repeat_get_one_rule():
    x = jax.ShapeDtypeStruct((16, 4096), jnp.bfloat16)
    weights = jax.eval_shape(Blocks().init, jax.random.key(0), x)
    best = softtpu.advise(jax.jit(Blocks().apply), weights, x, slice="v5e-8")[0]
    (axis,) = best.mesh.axis_names
    assert f"layer_*_up/kernel': P(None, '{axis}')" in best.code
    assert f"layer_*_down/kernel': P('{axis}')" in best.code and best.code.count("kernel") == 2


def test_arrays_that_have_no_names_get_rules_by_shape():
    def layers(weights, x):
        for up, down in zip(weights[::2], weights[1::2], strict=True):
            x += jax.nn.relu(x @ up) @ down
        return x

    shapes = [(4096, 16384), (16384, 4096)] * 8
    weights = [jax.ShapeDtypeStruct(shape, jnp.bfloat16) for shape in shapes]
    x = jax.ShapeDtypeStruct((4, 4096), jnp.bfloat16)
    best = softtpu.advise(layers, weights, x)[0]
    assert best.code.count("('weights', (") == 2
    assert pasted(best, weights=weights, x=x)["in_shardings"] == best.in_shardings


def test_a_step_s_own_constraint_is_changed_at_its_line():
    @functools.partial(jax.jit, donate_argnums=0)
    def step(w, x):
        def loss(w):
            hidden = jax.lax.with_sharding_constraint(x @ w[0], P())
            return jnp.sum((jax.nn.relu(hidden) @ w[1]) ** 2)

        return optax.apply_updates(w, jax.grad(loss)(w))

    w = [jax.ShapeDtypeStruct(shape, jnp.float32) for shape in [(512, 2048), (2048, 512)]]
    with jax.set_mesh(jax.make_mesh((jax.device_count(),), ("x",))):
        best = softtpu.advise(step, w, jax.ShapeDtypeStruct((1 << 18, 512), jnp.float32))[0]
    line = f"{__file__}:{step.__wrapped__.__code__.co_firstlineno + 3}"
    assert best.constraints == {line: best.in_shardings[1].spec} and best.constraints[line] != P()


def advise(*words):
    return command("advise", *words[:-1], "--", sys.executable, *words[-1])


def test_an_unchanged_script_that_does_not_fit_is_told_what_would():
    said = advise("--slice=v5e-4", [EXAMPLES / "unsharded.py", "--model=long"]).stdout
    assert re.search(r"shardings of train_step on v5e-4\.", said)
    assert "No sharding is sure to fit" in said and re.search(r"- Use v5e-\d+, where", said)


def test_a_step_that_runs_once_is_advised_on_when_the_script_ends():
    code = "import jax\njax.jit(lambda x: x @ x)(jax.numpy.ones((64, 64)))"
    done = advise("--plans=1", ["-c", code])
    assert done.returncode == 0 and "shardings of <lambda> on v5e-8" in done.stdout


@pytest.mark.slow
def test_a_step_with_a_kernel_keeps_its_axes():
    script = EXAMPLES / "size_llama.py", "--model=llama3-8b", "--flash", "--batch=1"
    said = advise("--slice=v6e-16", "--plans=1", script).stdout
    assert re.search(r"\n1 +FSDP 16 ", said) and "Mesh(grid, ('data', 'tensor'))" in said


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ([], "no function that has a matmul. It jitted double."),
        (["--step=f"], "no function named f"),
    ],
)
def test_a_script_with_no_step_is_an_error(flags, cause):
    done = advise(
        *flags,
        ["-c", "import jax\njax.devices()\n@jax.jit\ndef double(x): return 2 * x\ndouble(1)"],
    )
    assert done.returncode == 2 and cause in done.stderr


NNX_JOB = """import jax, jax.numpy as jnp, optax
from flax import nnx
class Model(nnx.Module):
    def __init__(self, rngs):
        self.up = nnx.Linear(4096, 16384, rngs=rngs)
        self.down = nnx.Linear(16384, 4096, rngs=rngs)
    def __call__(self, x): return self.down(nnx.gelu(self.up(x)))
model = Model(nnx.Rngs(0))
optimizer = nnx.Optimizer(model, optax.adam(1e-3), wrt=nnx.Param)
x = jnp.ones((32768, 4096))
{plan}
@nnx.jit({shardings})
def train_step(model, optimizer, x):
    loss, gradients = nnx.value_and_grad(lambda model: (model(x) ** 2).mean())(model)
    optimizer.update(model, gradients)
    return loss
for _ in range(4): train_step(model, optimizer, x)
"""


def test_a_plan_pasted_into_an_nnx_job_has_its_time():
    said = advise(
        "--slice=v5e-8", "--plans=1", ["-c", NNX_JOB.format(plan="", shardings="")]
    ).stdout
    promised = re.search(r"\n1 .*?  ([\d.]+ ms)", said)[1]
    plan = said[said.index("# Plan 1") :] + "x = jax.device_put(x, in_shardings[2])"
    job = NNX_JOB.format(plan=plan, shardings="in_shardings=in_shardings")
    ran = command("run", "--dry", "--slice=v5e-8", "--", sys.executable, "-c", job)
    assert f"The step takes about {promised}." in ran.stderr, said + ran.stderr
    assert len(re.findall(r"^jit_train_step +4 ", ran.stderr, re.M)) == 1
