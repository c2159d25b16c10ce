"""Searches for a step's best shardings on a slice, and compiles them as the user would."""

import dataclasses
import functools
import math
import threading
from collections.abc import Mapping, Sequence
from typing import Any

import jax
from jax.experimental import mesh_utils
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from softtpu._advice import trials
from softtpu._advice.roles import Roles
from softtpu._advice.search import Search, Trial
from softtpu._advice.step import Step, bytecode_of, partition_spec
from softtpu._advice.strategy import Layout
from softtpu._advice.text import code_for, title_of
from softtpu._function_reports import devices_of
from softtpu._reports import VERDICTS

# The search prices fewer strategies of a program that has more ops, within these bounds.
_OPS_PRICED, _FEWEST_TRIALS, _MOST_TRIALS = 1_000_000, 30, 250


@dataclasses.dataclass(frozen=True)
class Plan:
    """A way to shard a step. Its times and its HBM, for each device, are estimates."""

    description: str
    seconds: float
    hbm: int
    verdict: str
    mesh: Mesh = dataclasses.field(repr=False)
    in_shardings: tuple[Any, ...] = dataclasses.field(repr=False)
    out_shardings: Any = dataclasses.field(repr=False)
    # The step's own constraints that must change, by "file:line".
    constraints: Mapping[str, PartitionSpec] = dataclasses.field(repr=False)
    code: str = dataclasses.field(repr=False)
    price: trials.Price = dataclasses.field(repr=False)

    @property
    def likely_seconds(self) -> Sequence[float]:
        return self.price.likely_seconds


def _across_slices(shape: Sequence[int], slices: int) -> tuple[list[int], list[int]]:
    """The mesh of one slice, and that of the slices. The outermost axes cross them."""
    across: list[int] = []
    for size in shape:
        across.append(math.gcd(size, slices // math.prod(across)))
    return [size // own for size, own in zip(shape, across, strict=True)], across


class Advisor:
    def __init__(self, step: Step, slice_name: str) -> None:
        self.step, self.slice_name = step, slice_name
        self._devices = devices_of(slice_name)
        self._slices = len({getattr(device, "slice_index", 0) for device in self._devices})
        lowered = step.lower(step.first_mesh(self._devices))
        self._program = bytecode_of(lowered)
        found = trials.logical_axes(self._program)
        self.roles = Roles(step.leaves, found)
        self._results = lowered.out_info
        self.matches = step.match_results(self._results)
        self._most_trials = min(max(_OPS_PRICED // found["op_count"], _FEWEST_TRIALS), _MOST_TRIALS)
        self._has_manual = any(own.is_manual for own in self.roles.constraints)
        self._tracing = threading.Lock()
        self._mesh = functools.cache(self._make_mesh)
        self._program_on = functools.cache(lambda mesh: bytecode_of(step.lower(mesh)))
        self.search = Search(self.roles, self._slices, self._price)

    def _grid_call(self, shape: Sequence[int]) -> tuple[str, tuple[Any, ...]]:
        if self._slices == 1:
            return "create_device_mesh", (tuple(shape),)
        return "create_hybrid_device_mesh", tuple(map(tuple, _across_slices(shape, self._slices)))

    def _make_mesh(self, axes: tuple[tuple[str, int], ...]) -> Mesh:
        names, shape = zip(*axes, strict=True)
        function, arguments = self._grid_call(shape)
        create = getattr(mesh_utils, function)
        return Mesh(create(*arguments, self._devices, allow_split_physical_axes=True), names)

    def _of_results(self, arguments: Sequence[Any]) -> Any:
        return jax.tree.map(
            lambda own: own.structure.unflatten(jax.tree.leaves(arguments[own.argument])),
            self.matches,
        )

    def _request(self, layout: Layout) -> dict[str, Any]:
        ids = [device.id for device in self._mesh(layout.mesh).devices.flat]
        return {"slice": self.slice_name, "devices": ids}

    def _price(self, layout: Layout) -> trials.Price:
        """Changes the shardings in the lowered program, which is much quicker than lowering."""
        with self._tracing:
            request = self._request(layout)
            # A shard_map's body has the shapes of one device's part.
            is_fixed = not self._has_manual
            program = self._program if is_fixed else self._program_on(self._mesh(layout.mesh))
        places = self._of_results(self.step.as_arguments(range(len(layout.specs))))
        results = []

        def add(place: int | None, part: Any) -> None:
            results.extend(
                [None if place is None else layout.specs[place]] * len(jax.tree.leaves(part))
            )

        jax.tree.map(add, places, self._results, is_leaf=lambda own: own is None)
        names, sizes = zip(*layout.mesh, strict=True)
        request |= {"names": names, "sizes": sizes, "constraints": dict(layout.constraints)}
        return trials.price(program, request | {"parameters": layout.specs, "results": results})

    def _plan(self, trial: Trial) -> Plan:
        layout, price = trial.layout, trial.price
        mesh = self._mesh(layout.mesh)
        ins = self.step.as_arguments([NamedSharding(mesh, partition_spec(s)) for s in layout.specs])
        outs = self._of_results(ins)
        # Its own constraints may name the old mesh, or be about to change.
        if not self.roles.constraints:
            lowered = self.step.lower(mesh, ins, outs)
            price = trials.price(bytecode_of(lowered), self._request(layout))
        grid = self._grid_call([size for _, size in layout.mesh])
        return Plan(
            title_of(trial.strategy),
            price.seconds,
            price.hbm,
            VERDICTS[price.fit],
            mesh,
            ins,
            outs,
            {line: partition_spec(spec) for line, spec in layout.constraints},
            code_for(self.step, layout, grid, self.matches),
            price,
        )

    def best_trials(self, is_thorough: bool = True) -> list[Trial]:
        self.search.run(len(self._devices), self._most_trials * is_thorough)
        if ranked := self.search.ranked():
            return ranked
        hint = " If a shard_map names a mesh, leave that out and use jax.set_mesh."
        raise ValueError(
            f"no sharding of {self.step.name} compiles: {self.search.failure}"
            + hint * self._has_manual
        )

    def plans(self, count: int) -> list[Plan]:
        return [self._plan(trial) for trial in self.best_trials()[:count]]
