"""Ranks three shardings that were timed on a real v7x-8, and asks `softtpu.advise` for its own.

The source is the comparison of trainers in AI-Hypercomputer/maxtext#5060, of September 2026:
Qwen3 0.6B in float32 with AdamW, a batch of 8 x 1,024 and no rematerialisation. A time is the sum
of the devices' two programs, for the gradients and for the update. It is rebuilt here with plain
attention, where MaxText chose a kernel. The real ZeRO-1 job has its all-reduce in the second
program, and this one in the first. The source's mixture of experts is left out, since its times
rest on MaxText's own kernels.
"""

import sys
from typing import Any

import jax
import jax.numpy as jnp
import optax
import softtpu
from estimates.rebuilt.plain_layers import rms_norm, rotate, rotation
from jax.sharding import PartitionSpec as P

LAYERS, WIDTH, HIDDEN, HEADS, KEY_HEADS, HEAD, WORDS = 28, 1024, 3072, 16, 8, 128, 151936
BATCH, LENGTH = 8, 1024
# The specs of the weights and of the optimiser's state, and the real milliseconds.
RECORDS = {
    "FSDP": (P("x"), P("x"), 40.79 + 1.69),
    "data parallel": (P(), P(), 42.73 + 6.82),
    "data parallel with ZeRO-1": (P(), P("x"), 25.07 + 30.71),
}
OPTIMISER = optax.adamw(1e-5)


def initial_weights() -> Any:
    shapes = dict.fromkeys(["key", "value"], (WIDTH, KEY_HEADS, HEAD))
    shapes |= {"query": (WIDTH, HEADS, HEAD), "mix": (WIDTH, HEADS, HEAD)}
    matrices = dict.fromkeys(["gate", "up", "down"], (WIDTH, HIDDEN))
    layer = {name: jnp.zeros(shape) for name, shape in {**shapes, **matrices}.items()}
    return {"embedding": jnp.zeros((WORDS, WIDTH)), "layers": [layer] * LAYERS}


def normalised(x: jax.Array) -> jax.Array:
    return rms_norm(x, jnp.ones(x.shape[-1]))


@jax.jit
def run_layer(w: Any, x: Any) -> Any:
    x = jax.lax.with_sharding_constraint(x, P("x"))
    y, turn = normalised(x), rotation(BATCH, LENGTH, HEAD, 1e6)
    query, key, value = (jnp.einsum("btd,dnh->bnth", y, w[n]) for n in ("query", "key", "value"))
    arrays = rotate(normalised(query), turn), rotate(normalised(key), turn), value
    query, key, value = (own.swapaxes(1, 2) for own in arrays)
    mixed = jax.nn.dot_product_attention(query, key, value, is_causal=True)
    x += jnp.einsum("btnh,dnh->btd", mixed, w["mix"])
    y = normalised(x)
    return x + (jax.nn.silu(y @ w["gate"]) * (y @ w["up"])) @ w["down"].T


def gradients_of(weights: Any, tokens: jax.Array) -> Any:
    def loss_of(weights: Any) -> Any:
        x = weights["embedding"][tokens]
        for layer in weights["layers"]:
            x = run_layer(layer, x)
        logits = jax.lax.with_sharding_constraint(normalised(x) @ weights["embedding"].T, P("x"))
        return optax.softmax_cross_entropy_with_integer_labels(logits, tokens).mean()

    return jax.grad(loss_of)(weights)


def update(weights: Any, moments: Any, gradients: Any) -> Any:
    updates, moments = OPTIMISER.update(gradients, moments, weights)
    return optax.apply_updates(weights, updates), moments


def train_step(weights: Any, moments: Any, tokens: jax.Array) -> Any:
    return update(weights, moments, gradients_of(weights, tokens))


def milliseconds(function: Any, *shapes: Any, **options: Any) -> float:
    costs: Any = jax.jit(function, **options).lower(*shapes).compile().cost_analysis()
    return float(1000 * costs["optimal_seconds"])


def main() -> None:
    softtpu.enable("v7x-8")
    jax.set_mesh(jax.make_mesh((8,), ("x",), (jax.sharding.AxisType.Auto,)))
    weights = jax.eval_shape(initial_weights)
    moments = jax.eval_shape(OPTIMISER.init, weights)
    tokens = jax.ShapeDtypeStruct((BATCH, LENGTH), jnp.int32)
    estimates = {}
    for name, (of_weights, of_moments, real) in RECORDS.items():
        state = of_weights, jax.tree.map(lambda x, s=of_moments: s if x.ndim else P(), moments)
        first = {"in_shardings": (of_weights, P("x")), "out_shardings": of_weights}
        second = {"in_shardings": (*state, of_weights), "out_shardings": state}
        estimates[name] = milliseconds(gradients_of, weights, tokens, **first) + milliseconds(
            update, weights, moments, weights, donate_argnums=(0, 1), **second
        )
        print(f"{name:26} real {real:.1f} ms, estimated {estimates[name]:.1f} ms")
    step = jax.jit(train_step, donate_argnums=(0, 1))
    best = softtpu.advise(step, weights, moments, tokens, plans=1)[0]
    print(f"advised for one program: {best.description}, {1000 * best.seconds:.1f} ms")
    ranked = sorted(RECORDS, key=lambda name: RECORDS[name][2])
    is_in_order = sorted(RECORDS, key=estimates.__getitem__) == ranked
    sys.exit(not (is_in_order and best.description.startswith(ranked[0])))


if __name__ == "__main__":
    main()
