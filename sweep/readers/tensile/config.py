"""This module reads Tensile and TensileLite configs, in the full form and the flat one."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from itertools import islice

from sweep.core.errors import InputError, suggest
from sweep.core.kernel_spaces import Forks
from sweep.core.workload import Hardware, Workload
from sweep.readers.tensile.forks import ForkReader, plain_data
from sweep.readers.tensile.global_parameters import Globals
from sweep.readers.tensile.problem_type import ProblemType
from sweep.readers.tensile.size_groups import SizeGroup
from sweep.readers.tensile.sizes import SizeLists, Sizes
from sweep.readers.text.yaml_nodes import Node
from sweep.tensile.yaml_data import dump_yaml

_FORKS = ("BenchmarkCommonParameters", "ForkParameters")
_RETIRED = (
    "InitialSolutionParameters",
    "BenchmarkForkParameters",
    "JoinParameters",
    "BenchmarkJoinParameters",
)
_GROUP_KEYS = (
    *_FORKS,
    *_RETIRED,
    "CustomKernels",
    "InternalSupportParams",
    "BenchmarkFinalParameters",
)
_FINAL_KEYS = ("ProblemSizes", "BiasTypeArgs", "ActivationArgs", "FactorDimArgs", "ICacheFlush")
_FOR_TENSILE_ALONE = ("LibraryLogic", "LibraryClient", "TestParameters", "UseCache")
_TOP_KEYS = ("GlobalParameters", "BenchmarkProblems", "ProblemType", "Backend", *_FOR_TENSILE_ALONE)
MOST_SIZE_GROUPS = 10_000
_USUAL_EXTENTS = (64, 128, 256, 448)


def read_tensile(root: Node, workload: Workload, for_tensile: bool = False) -> list[SizeGroup]:
    if root.is_list:
        raise InputError(
            root.file,
            "is a list, which a config is not, and library logic begins with "
            "`- {MinimumRequiredVersion: ...}`; give one of those, whole",
        )
    top = {
        key: node
        for key, node in root.loose_fields(_TOP_KEYS + _GROUP_KEYS).items()
        if not node.is_empty
    }
    config = _Config(top, workload, for_tensile)
    if "BenchmarkProblems" in top:
        if stray := [key for key in top if key in ("ProblemType", *_GROUP_KEYS)]:
            raise InputError(
                top[stray[0]].place,
                f"{stray[0]} stands beside BenchmarkProblems; indent it into a problem there",
            )
        problems = top["BenchmarkProblems"]
        groups = list(islice(config.full_form(problems), MOST_SIZE_GROUPS + 1))
        if len(groups) > MOST_SIZE_GROUPS:
            raise InputError(
                problems.place, f"there are over {MOST_SIZE_GROUPS:,} size groups; split the file"
            )
        return groups
    if "ProblemType" not in top:
        raise InputError(root.file, "has neither ProblemType nor BenchmarkProblems; add one")
    problem_type = config.problem_type(top["ProblemType"])
    place = top.get("ForkParameters", top["ProblemType"]).place
    return [config.size_group(place, problem_type, top, usual_sizes=None)] if problem_type else []


class _Config:
    """A _Config reads one file's size groups, under the global settings that they share."""

    def __init__(self, top: Mapping[str, Node], workload: Workload, for_tensile: bool) -> None:
        self._workload, self._notes, self._for_tensile = workload, workload.notes, for_tensile
        self._globals = Globals(top.get("GlobalParameters"), workload)
        self._forks, self._size_lists = ForkReader(workload, for_tensile), SizeLists(workload)
        known = _TOP_KEYS + _GROUP_KEYS
        for key, node in top.items():
            if key not in known:
                self._notes.add(
                    node.place, f"{key!r} is not a section, and is ignored; {suggest(key, known)}"
                )
        if unused := [key for key in top if key in _FOR_TENSILE_ALONE]:
            self._notes.add(
                top[unused[0]].place,
                f"no effect on a run: {', '.join(unused)} (`sweep export` writes library logic)",
            )
        self._hardware = None
        if arch := _within(top, "LibraryLogic", "ArchitectureName"):
            self._hardware = Hardware(arch.value().text.lower().partition(":")[0], None, arch.place)
        if backend := _within(top, "Backend", "Name"):
            genetic = backend.value().choice(("Ductile", "Tensile")) == "Ductile"
            workload.ask_for_search("genetic" if genetic else "exhaustive", backend.place)
        if tuning := _within(top, "Backend", "Config"):
            self._notes.add(
                tuning.place, "no effect here: Backend's Config (--max-trials bounds a search)"
            )

    def problem_type(self, node: Node) -> ProblemType | None:
        problem_type = ProblemType(node, self._workload)
        if problem_type.is_gemm:
            return problem_type
        self._workload.skipped.add(node.place, f"{problem_type.operation} is not a GEMM")
        return None

    def full_form(self, problems: Node) -> Iterator[SizeGroup]:
        for problem in problems.items():
            if not problem.is_list:
                raise InputError(
                    problem.place,
                    "a problem is a list of a ProblemType and size groups; begin it with `- - `",
                )
            first, *groups = problem.items()
            if not (problem_type := self.problem_type(first)):
                continue
            for place, nodes in [_read_group(group) for group in groups] or [(first.place, {})]:
                sizes = [dict.fromkeys("mnk", extent) for extent in _USUAL_EXTENTS]
                yield self.size_group(place, problem_type, nodes, Sizes(place, len(sizes), sizes))

    def size_group(
        self,
        place: str,
        problem_type: ProblemType,
        nodes: Mapping[str, Node],
        usual_sizes: Sizes | None,
    ) -> SizeGroup:
        for key in _RETIRED:
            if key in nodes and nodes[key].raw.value:
                self._notes.add(nodes[key].place, f"{key} is a retired step, and is ignored")
        final: dict[str, Node] = {}
        if section := nodes.get("BenchmarkFinalParameters"):
            for item in section.one_or_more():
                final |= item.fields(_FINAL_KEYS)
        scalars = {
            "alpha": self._globals.alpha,
            "beta": self._globals.beta if problem_type.uses_beta else 0,
        }
        kinds = [kind | scalars for kind in problem_type.kinds(final)]
        for kind in kinds:
            if kind["activation"] == "clamp":
                kind |= self._globals.clamp_bounds()
            if self._for_tensile and kind["alpha_vector"] and kind["alpha"] != 1:
                self._notes.add(
                    place, "hipBLASLt takes an alpha vector in place of alpha, so that is 1"
                )
                kind["alpha"] = 1
        listed = final.get("ProblemSizes")
        sizes = None
        if listed and listed.any_items():
            sizes = self._size_lists.read(listed, problem_type.batched)
        return SizeGroup(
            place,
            kinds,
            timing=partial(self._globals.timing, flush=self._flushes(final)),
            space=self._space(nodes, problem_type),
            sizes=sizes,
            usual_sizes=None if listed else usual_sizes,
            batched=problem_type.batched,
            hardware=self._hardware,
        )

    def _space(self, nodes: Mapping[str, Node], problem_type: ProblemType) -> Forks | None:
        if "CustomKernels" in nodes and nodes["CustomKernels"].any_items():
            self._notes.add(
                nodes["CustomKernels"].place,
                "CustomKernels are Tensile's own assembly, and are not run; their sizes are tuned",
            )
            if "ForkParameters" not in nodes:
                return None
        forks = self._forks.read(nodes[key] for key in _FORKS if key in nodes)
        if not (forks and self._for_tensile):
            return forks
        template = {"ProblemType": problem_type.for_tensile()}
        if support := nodes.get("InternalSupportParams"):
            template["InternalSupportParams"] = plain_data(support)
        return replace(forks, template=dump_yaml(template))

    def _flushes(self, final: Mapping[str, Node]) -> bool:
        node = final.get("ICacheFlush")
        chosen = {item.value().boolean() for item in node.any_items()} if node else set()
        if node and len(chosen) > 1:
            self._notes.add(node.place, "a problem has one timing, so ICacheFlush is taken as true")
        return True in chosen


def _read_group(group: Node) -> tuple[str, dict[str, Node]]:
    nodes = group.called("a size group").loose_fields(_GROUP_KEYS)
    for key, node in nodes.items():
        if key not in _GROUP_KEYS:
            raise InputError(
                node.place,
                f"{key!r} is not a key of a size group; {suggest(key, _GROUP_KEYS)}"
                " (or check the indentation)",
            )
    return group.place, {key: node for key, node in nodes.items() if not node.is_empty}


def _within(top: Mapping[str, Node], section: str, key: str) -> Node | None:
    node = top[section].loose_fields([key]).get(key) if section in top else None
    return None if node is None or node.is_empty else node
