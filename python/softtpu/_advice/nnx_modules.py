"""The names of the arrays in Flax NNX modules, which `nnx.jit` hands to JAX as plain lists."""

import sys
from collections.abc import Sequence
from typing import Any

import jax


def is_module(value: Any) -> bool:
    nnx = sys.modules.get("flax.nnx")
    return nnx is not None and isinstance(value, nnx.NodeStates)


def has_modules(tree: Any) -> bool:
    return any(map(is_module, jax.tree.leaves(tree, is_leaf=is_module)))


def with_named_states(arguments: Sequence[Any]) -> Sequence[Any]:
    """Each module becomes what `nnx.state` gives for it. The leaves are the same objects."""
    if not has_modules(arguments):
        return arguments
    from flax import nnx

    # Modules may share variables, so they are all rebuilt in one context.
    with nnx.merge_context() as context:

        def named(part: Any) -> Any:
            if not is_module(part):
                return part
            return nnx.state(context.unflatten(part.graphdef, *part.states))

        return list(jax.tree.map(named, arguments, is_leaf=is_module))
