"""This module turns a kernel space into a grid of named forks, for Tensile to build."""

import math
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from sweep.compiler.code import CompileRequest
from sweep.core.errors import Unsupported
from sweep.core.ids import digest
from sweep.core.kernel_spaces import Alternative, Forks, KernelSpace, Recipe, Setting
from sweep.core.problem import Problem
from sweep.kernels.design import design_forks
from sweep.kernels.targets import target_for
from sweep.providers.base import Solution
from sweep.providers.grid import Grid, GridNames
from sweep.providers.names import Params, spelled
from sweep.runtimes.base import Device
from sweep.tensile.build import Fork
from sweep.tensile.checkout import LITE, Checkout
from sweep.tensile.problem_type import problem_type_for
from sweep.tensile.yaml_data import dump_yaml, load_yaml

_Settings = dict[str, Setting]


def unknown_parameters(forks: Forks, checkout: Checkout) -> list[str]:
    names = dict.fromkeys(name for axis in forks.axes for each in axis for name, _ in each)
    return [name for name in names if name not in checkout.parameters]


def _as_tensile_has_it(value: Setting) -> Any:
    if isinstance(value, str) and value.startswith(("[", "{")):
        return load_yaml(value, "a fork").data
    return list(value) if isinstance(value, tuple) else value


def _macro_tile(settings: _Settings) -> tuple[int, ...]:
    match settings:
        case {"MatrixInstruction": (m, n, _, blocks, blocks_m, tile_m, tile_n, waves_m, waves_n)}:
            blocks_n = blocks // max(blocks_m, 1)
            return m * blocks_m * tile_m * waves_m, n * blocks_n * tile_n * waves_n
        case {"ThreadTile": (tile_m, tile_n), "WorkGroup": (threads_m, threads_n, _)}:
            return tile_m * threads_m, tile_n * threads_n
    return ()


@dataclass(frozen=True)
class ForkNames(GridNames):
    """ForkNames are names such as `DepthU=16+WorkGroupMapping=8,TransposeLDS=1,set=5f1c09aa`.

    A part stands for an axis, and the last for all that the forks share. So a name always means
    the same kernel.
    """

    settings: Mapping[str, _Settings] = field(default_factory=dict)  # by part
    template: str = ""
    arch: str = ""
    checkout_identity: str = ""
    batch: str = ""  # as in a CompileRequest

    def _settings_of(self, name: str) -> _Settings:
        *parts, shared = name.split(",")
        return {key: v for part in (shared, *parts) for key, v in self.settings[part].items()}

    def params_of(self, name: str) -> Params:
        varying = {k: v for part in name.split(",")[:-1] for k, v in self.settings[part].items()}
        return varying | ({"MT": tile} if (tile := _macro_tile(self._settings_of(name))) else {})

    def _source(self, name: str) -> bytes:
        parameters = {key: _as_tensile_has_it(v) for key, v in self._settings_of(name).items()}
        return Fork(name, self.template, parameters).packed()

    def request(self, problem: Problem, solution: object, name: str) -> CompileRequest:
        write = partial(self._source, name)
        return CompileRequest(self.arch, self.checkout_identity, name, write, self.batch)


class ForkGrid(Grid):
    """A ForkGrid is every fork of one space. A solution's handle is the grid's ForkNames."""

    def __init__(self, names: ForkNames) -> None:
        self.names, self._is_valid = names, None

    def _solution(self, name: str) -> Solution:
        return Solution(name, handle=self.names, params=self.names.params_of(name) or None)


def _for_lite(alternative: Alternative) -> Alternative:
    """Gives a designed WorkGroup a size that TensileLite accepts. It only reads the last number."""
    return tuple(
        (name, (16, 4, value[-1]) if name == "WorkGroup" and isinstance(value, tuple) else value)
        for name, value in alternative
    )


def _designed(recipe: Recipe, problem: Problem, checkout: Checkout, device: Device) -> Forks:
    if checkout.generator is not LITE:
        raise Unsupported("a GEKO config needs TensileLite")
    if checkout.is_before_mi350:
        recipe = replace(recipe, stream_k=False)
    tiles, *others = design_forks(
        recipe, problem, target_for(device.arch, device.compute_units)
    ).axes
    if recipe.most_kernels:
        tiles = tiles[: max(recipe.most_kernels // math.prod(map(len, others)), 1)]
    return Forks((tuple(map(_for_lite, tiles)), *others))


def _split(forks: Forks, known: Sequence[str]) -> tuple[list[list[_Settings]], _Settings]:
    """Returns the axes with only what varies and takes effect, and the settings that are shared."""
    axes, shared, left = list[list[_Settings]](), _Settings(), set(known)
    for axis in reversed(forks.axes):
        own = [{name: value for name, value in each if name in left} for each in axis]
        left -= set.intersection(*map(set, own))  # which override every earlier axis
        common = {k: v for k, v in own[0].items() if all(each.get(k) == v for each in own)}
        shared |= common
        if any(varying := [{k: v for k, v in each.items() if k not in common} for each in own]):
            axes.insert(0, varying)
    return axes, shared


def _part(settings: _Settings) -> str:
    text = "+".join(f"{name}={spelled(value)}" for name, value in settings.items())
    return text.replace(",", ";") or "default"


def fork_grid(space: KernelSpace, problem: Problem, checkout: Checkout, device: Device) -> ForkGrid:
    """Raises Unsupported if the space has no forks for this problem."""
    forks = _designed(space, problem, checkout, device) if isinstance(space, Recipe) else space
    if not all(forks.axes):
        raise Unsupported("no tile fits the config's options")
    text = forks.template or dump_yaml({"ProblemType": problem_type_for(problem, checkout)})
    axes, shared = _split(forks, checkout.parameters)
    template, identity = load_yaml(text, "a template").data, digest([text, shared])[:8]
    last, batch = f"set={identity}", digest(text)
    if solution := template.get("Solution"):
        name = solution.get("SolutionNameMin") or "solution"
        last, batch = f"{name}#{identity}".replace(",", ";"), digest(str(solution["ProblemType"]))
    choices = [tuple(dict.fromkeys(map(_part, axis))) for axis in axes]
    names = ForkNames(
        choices=(*choices, (last,)),
        settings={_part(each): each for axis in axes for each in axis} | {last: shared},
        template=text,
        arch=device.arch,
        checkout_identity=checkout.identity,
        batch=batch,
    )
    if names.size > sys.maxsize:
        raise Unsupported(f"{names.size:.1e} forks are more than can be numbered")
    return ForkGrid(names)
