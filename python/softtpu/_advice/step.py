"""A jitted function with the shapes of its arguments, which can be lowered on any mesh."""

import dataclasses
import functools
import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import jax
from jax.sharding import AxisType, Mesh, NamedSharding, PartitionSpec

from softtpu._advice.nnx_modules import is_module, with_named_states
from softtpu._program_text import for_library

# For each dimension, the names of the mesh axes that split it.
Spec = tuple[tuple[str, ...], ...]


def partition_spec(spec: Spec) -> PartitionSpec:
    entries = [axes[0] if len(axes) == 1 else axes or None for axes in spec]
    while entries and entries[-1] is None:
        entries.pop()
    return PartitionSpec(*entries)


def path_text(path: Sequence[Any]) -> str:
    return jax.tree_util.keystr(tuple(path), simple=True, separator="/")


@dataclasses.dataclass(frozen=True)
class Leaf:
    path: str  # "state/params/layers/0/query"
    shape: jax.ShapeDtypeStruct


@dataclasses.dataclass(frozen=True)
class SameAs:
    """A part of the results that is like an argument, as the new weights are like the old."""

    argument: int
    structure: Any  # of the part, which for an NNX module differs from the argument's


def _shape_of(leaf: Any) -> jax.ShapeDtypeStruct:
    known = leaf if isinstance(leaf, jax.ShapeDtypeStruct) else jax.typeof(leaf)
    return jax.ShapeDtypeStruct(known.shape, known.dtype, weak_type=known.weak_type)


def _outline(tree: Any) -> Any:
    structure = jax.tree.structure(tree, is_leaf=is_module)
    return structure, [leaf.shape for leaf in jax.tree.leaves(tree)]


def _meshes_in(tree: Any) -> Iterator[Mesh]:
    for leaf in jax.tree.leaves(tree):
        mesh = getattr(getattr(leaf, "sharding", None), "mesh", None)
        if isinstance(mesh, Mesh):
            yield mesh


@dataclasses.dataclass(frozen=True)
class Step:
    name: str
    call: Callable[..., Any]  # takes the arguments that are not static, by position
    names: Sequence[str]
    arguments: Sequence[Any]  # trees of shapes
    donated: Sequence[bool]
    own_mesh: Mesh | None  # the one that its code may refer to

    @staticmethod
    def of(
        function: Callable[..., Any], info: Any, args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> "Step":
        """`info` is what `jax.jit` keeps of its options."""
        parameters = inspect.signature(function).parameters.values()
        named = [own.name for own in parameters if own.kind <= own.POSITIONAL_OR_KEYWORD]
        names = [*named, *(f"argument_{at}" for at in range(len(named), len(args)))][: len(args)]
        static = {at % len(args) for at in info.static_argnums if at < len(args)}
        places = [at for at in range(len(args)) if at not in static]
        keys = [key for key in kwargs if key not in info.static_argnames]
        fixed = [value if at in static else None for at, value in enumerate(args)]
        fixed_keywords = {key: value for key, value in kwargs.items() if key not in keys}

        def call(*given: Any) -> Any:
            by_place = dict(zip(places, given, strict=False))
            by_key = dict(zip(keys, given[len(places) :], strict=True))
            positional = (by_place.get(at, value) for at, value in enumerate(fixed))
            return function(*positional, **by_key, **fixed_keywords)

        dynamic = [args[at] for at in places] + [kwargs[key] for key in keys]
        context = jax.sharding.get_mesh()
        return Step(
            getattr(function, "__name__", "the step"),
            call,
            [names[at] for at in places] + keys,
            jax.tree.map(_shape_of, dynamic),
            [at in info.donate_argnums for at in places]
            + [key in info.donate_argnames for key in keys],
            next(_meshes_in(dynamic), None) if context.empty else context,
        )

    @functools.cached_property
    def leaves(self) -> list[Leaf]:
        paths: dict[int, str] = {}
        for name, tree in zip(self.names, with_named_states(self.arguments), strict=True):
            for path, shape in jax.tree.leaves_with_path(tree):
                paths.setdefault(id(shape), f"{name}/{path_text(path)}".removesuffix("/"))
        return [Leaf(paths[id(shape)], shape) for shape in jax.tree.leaves(self.arguments)]

    def as_arguments(self, leaves: Sequence[Any]) -> tuple[Any, ...]:
        return tuple(jax.tree.unflatten(jax.tree.structure(list(self.arguments)), leaves))

    def lower(self, mesh: Mesh, ins: Any = None, outs: Any = None) -> Any:
        donated = [at for at, is_donated in enumerate(self.donated) if is_donated]
        jitted = jax.jit(
            self.call,
            in_shardings=ins or NamedSharding(mesh, partition_spec(())),
            out_shardings=outs,
            donate_argnums=donated,
            # Until the shardings are chosen, the program's parameters must be the leaves.
            keep_unused=ins is None,
        )
        with jax.set_mesh(mesh):
            return jitted.lower(*self.arguments)

    def first_mesh(self, devices: Sequence[Any]) -> Mesh:
        """Its own, with axes that the compiler fills in."""
        if self.own_mesh is None:
            return Mesh(devices[:1], ("devices",))
        grid, names = self.own_mesh.devices, self.own_mesh.axis_names
        return Mesh(grid, names, (AxisType.Auto,) * len(names))

    def match_results(self, results: Any) -> Any:
        """The top of the results' tree, with `SameAs` or None for each of its parts."""
        free = {at: _outline(tree) for at, tree in enumerate(self.arguments)}

        def match(part: Any) -> Any:
            outline = _outline(part)
            for at in [at for at, own in free.items() if own == outline and outline[1]][:1]:
                del free[at]
                return SameAs(at, jax.tree.structure(part))
            if type(part) in (tuple, list):
                return type(part)(map(match, part))
            return {key: match(own) for key, own in part.items()} if type(part) is dict else None

        return match(results)


def bytecode_of(lowered: Any) -> bytes:
    return for_library(lowered.as_text(debug_info=True).encode())
