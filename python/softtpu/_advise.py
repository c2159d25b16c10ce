"""`softtpu.advise`. It imports JAX only when it is called."""

import os
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from softtpu._environment import slice_in_use

if TYPE_CHECKING:
    from softtpu._advice.plans import Plan

USUAL_PLANS = 3


def advise(
    jitted: Callable[..., Any], /, *args: Any, slice: str | None = None, plans: int = USUAL_PLANS
) -> "list[Plan]":
    """The best ways to shard a call of `jitted`, the best first.

    The arguments are arrays or `jax.ShapeDtypeStruct`s, and their own shardings are ignored. The
    slice is this process's, unless one is named. A plan has `mesh`, `in_shardings`,
    `out_shardings`, `seconds` and `hbm`; docs/sharding.md lists the rest.
    """
    import jax

    from softtpu._advice.plans import Advisor
    from softtpu._advice.step import Step

    if plans < 1:
        raise ValueError("Ask for at least one plan.")
    wrapped: Any = jitted if hasattr(jitted, "_jit_info") else jax.jit(jitted)
    step = Step.of(wrapped._fun, wrapped._jit_info, args, {})
    return Advisor(step, slice or slice_in_use(os.environ)).plans(plans)
