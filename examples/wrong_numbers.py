"""A loss with two faults that show on a TPU. Find the line of each:

softtpu run --nans -- python examples/wrong_numbers.py
softtpu run --drift -- python examples/wrong_numbers.py
"""

import jax
import jax.numpy as jnp


@jax.jit
def loss(x: jax.Array, centres: jax.Array) -> jax.Array:
    """The mean distance from each point to its nearest centre."""
    products = x @ centres.T
    squares = (x * x).sum(1)[:, None] + (centres * centres).sum(1) - 2 * products
    return jnp.sqrt(squares.min(1)).mean()


x = jax.random.normal(jax.random.key(0), (256, 64))
print("far from the centres: ", loss(x, x[:16] + 1))
print("close to the centres:", loss(x, x + 0.005))
