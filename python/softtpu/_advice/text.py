"""A plan in words, and as code."""

import collections
import fnmatch
import glob
import os
from collections.abc import Mapping, Sequence
from typing import Any

from softtpu._advice.nnx_modules import has_modules
from softtpu._advice.roles import without_numbers
from softtpu._advice.step import SameAs, Spec, Step, partition_spec
from softtpu._advice.strategy import Layout, Strategy

_KINDS = {"data": "data", "fsdp": "FSDP", "sequence": "sequence", "expert": "expert"}

_CODE = """\
import jax
from jax.experimental import mesh_utils
from jax.sharding import Mesh, NamedSharding, PartitionSpec as P

grid = mesh_utils.{function}({shapes}, allow_split_physical_axes=True)
mesh = Mesh(grid, {names})
jax.set_mesh(mesh)
{lookup}

{use}"""
_FOR_JIT = """\
in_shardings = ({ins},)
out_shardings = {outs}
# Give both to jax.jit of {step}, and create its arguments with in_shardings.
"""
_FOR_NNX = """\

def shard_module(name, module):
    from flax import nnx

    shardings = shardings_of(name, nnx.state(module))
    nnx.update(module, jax.device_put(nnx.state(module), shardings))
    return nnx.StateSharding(shardings)


in_shardings = ({ins},)
# Give it to nnx.jit of {step}, and place each batch with its part of in_shardings.
"""
_BY_PATH = """\
specs = {{  # by the arguments' paths; the rest are replicated
{rules}}}


def shardings_of(name, tree):
    from fnmatch import fnmatchcase

    def sharding(path, _):
        path = f"{{name}}/{{jax.tree_util.keystr(path, simple=True, separator='/')}}".rstrip("/")
        found = (spec for pattern, spec in specs.items() if fnmatchcase(path, pattern))
        return NamedSharding(mesh, next(found, P()))

    return jax.tree.map_with_path(sharding, tree)
"""
_BY_SHAPE = """\
specs = {{  # by argument and shape; the rest are replicated
{rules}}}


def shardings_of(name, tree):
    def sharding(leaf):
        return NamedSharding(mesh, specs.get((name, getattr(leaf, "shape", ())), P()))

    return jax.tree.map(sharding, tree)
"""


def title_of(strategy: Strategy) -> str:
    sizes = strategy.sizes._asdict().items()
    parts = [f"{_KINDS.get(kind, kind)} {size}" for kind, size in sizes if size > 1]
    is_zero = strategy.splits_optimiser and strategy.sizes.data > 1
    return (" x ".join(parts) or "one device") + ", optimiser sharded" * is_zero


def _spec_code(spec: Spec) -> str:
    return f"P({', '.join(map(repr, partition_spec(spec)))})"


def _rules(paths: Sequence[str], specs: Sequence[str]) -> dict[str, str]:
    """For each sharded array, the most general pattern that is right for all that it matches."""
    by_spec = collections.defaultdict(list)
    for path, spec in zip(paths, specs, strict=True):
        by_spec[spec].append(path)
    rules: dict[str, str] = {}
    for spec, own in by_spec.items():
        others = [path for path, its_spec in zip(paths, specs, strict=True) if its_spec != spec]
        while own and spec != "P()":
            exact = glob.escape(own[0])
            parts = without_numbers(exact).split("/")
            ends = ["*/" + "/".join(parts[at:]) for at in range(len(parts) - 1, 0, -1)]
            patterns = [end for end in ends if not end.endswith("*")] + ["/".join(parts), exact]
            pattern = next(own for own in patterns if not fnmatch.filter(others, own))
            rules[pattern] = spec
            own = [path for path in own if not fnmatch.fnmatchcase(path, pattern)]
    return rules


def _lookup_code(step: Step, specs: Sequence[str]) -> str:
    """By shapes if the paths say little, as when a model's arrays are a plain list."""
    template = _BY_PATH
    rules: Mapping[Any, str] = _rules([leaf.path for leaf in step.leaves], specs)
    keys = [(leaf.path.partition("/")[0], leaf.shape.shape) for leaf in step.leaves]
    by_shape = dict(zip(keys, specs, strict=True))
    if [by_shape[key] for key in keys] == list(specs) and len(rules) > 2 * len(by_shape):
        template, rules = _BY_SHAPE, {key: spec for key, spec in by_shape.items() if spec != "P()"}
    return template.format(rules="".join(f"    {key!r}: {spec},\n" for key, spec in rules.items()))


def _results_code(matches: Any) -> str:
    if isinstance(matches, SameAs):
        return f"in_shardings[{matches.argument}]"
    if isinstance(matches, dict):
        return (
            "{" + ", ".join(f"{key!r}: {_results_code(own)}" for key, own in matches.items()) + "}"
        )
    if matches is None:
        return "None"
    parts = ", ".join(map(_results_code, matches))
    return f"[{parts}]" if isinstance(matches, list) else f"({parts}{',' * (len(matches) == 1)})"


def _use_code(step: Step, matches: Any) -> str:
    ins = ", ".join(
        f"{'shard_module' if has_modules(tree) else 'shardings_of'}({name!r}, {name})"
        for name, tree in zip(step.names, step.arguments, strict=True)
    )
    name = step.name if step.name.isidentifier() else "the step"
    if has_modules(step.arguments):
        return _FOR_NNX.format(ins=ins, step=name)
    return _FOR_JIT.format(ins=ins, outs=_results_code(matches), step=name)


def code_for(step: Step, layout: Layout, grid: tuple[str, Sequence[Any]], matches: Any) -> str:
    """`grid` is the function of mesh_utils that arranges the devices, with its arguments."""
    code = _CODE.format(
        function=grid[0],
        shapes=", ".join(map(repr, grid[1])),
        names=tuple(name for name, _ in layout.mesh),
        lookup=_lookup_code(step, list(map(_spec_code, layout.specs))),
        use=_use_code(step, matches),
    )
    for line, spec in layout.constraints:
        place = repr(line.removeprefix(os.getcwd() + os.sep))[1:-1]
        code += f"# At {place}, change the sharding constraint to {_spec_code(spec)}.\n"
    return code
