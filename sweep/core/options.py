"""This module declares every option of `sweep run`.

A field holds an option's default, its check, its help, and whether a resume may change it. The
command line, the keywords of `sweep.run` and the manifest are all derived from these fields.
"""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Any, Literal, NamedTuple, get_args

from sweep.core.errors import suggest
from sweep.core.fields import TRANSPOSE_PAIRS
from sweep.core.tokens import read_token_counts
from sweep.core.units import MIB, parse_duration_s
from sweep.core.values import Value

TimingProtocol = Literal["race", "fixed"]
Validation = Literal["contenders", "all", "off"]
SearchName = Literal["auto", "exhaustive", "random", "genetic", "model"]
Load = Literal["auto", "steady", "burst"]
DeviceChoice = Literal["auto", "hip", "cuda", "cpu"]

# The sections of `sweep run --help`.
PANELS = READS, TRIES, WHERE, MEASURES = (
    "What it reads",
    "What it tries",
    "Where it runs",
    "How it measures",
)

Check = Callable[[Value], Any]  # returns the field's value, or raises InputError


class Option(NamedTuple):
    """An Option describes how users write one option, and how its text becomes a value."""

    usage: str  # its flags and then, unless it is a switch, its placeholder
    help: str
    check: Check = lambda value: value.text
    panel: str | None = None
    keyword: str = ""  # of `sweep.run`, where that is not the field's name
    may_change: bool = False  # between two commands on one run folder

    @property
    def flags(self) -> list[str]:
        return [word for word in self.usage.split() if word.startswith("-")]

    def read(self, given: object) -> Any:
        text = os.fspath(given) if isinstance(given, os.PathLike) else str(given)
        return self.check(Value(text, "the value", self.flags[-1]))


def _option(default: Any, *description: Any, **more: Any) -> Any:
    return field(default=default, metadata={"option": Option(*description, **more)})


def _one_of(literal: Any) -> Check:
    return lambda value: value.choice(get_args(literal))


def _duration_s(value: Value) -> float:
    return parse_duration_s(value.text, value.place)


def _bytes_from_mib(value: Value) -> int:
    return value.integer(least=0) * MIB


# fmt: off
@dataclass(frozen=True)
class Settings:
    """Settings are the options that say how to measure. Workers and the manifest get them."""

    providers: tuple[str, ...] = _option(
        (), "--provider NAME", "hipblaslt, rocblas, hipsparselt, kernel, triton, vllm, sglang, "
        "aiter, aiter-triton, cublaslt, cusparselt, numpy, or your own as module:Class. "
        "Repeatable.", panel=TRIES)
    protocol: TimingProtocol = _option(
        "race", "--protocol race|fixed", "fixed gives every solution the cold and hot counts.",
        _one_of(TimingProtocol), MEASURES)
    validate: Validation = _option(
        "contenders", "--validate contenders|all|off",
        "Whose output is checked. A file may ask for all.", _one_of(Validation), MEASURES)
    search: SearchName = _option(
        "auto", "--search STRATEGY", "exhaustive, random, genetic or model, unless a file chooses. "
        "auto is exhaustive for a small space, else model until more trials would not pay.",
        _one_of(SearchName), TRIES)
    max_trials: int | None = _option(
        None, "--max-trials N", "Distinct solutions to try per problem.", Value.integer, TRIES)
    budget_s: float | None = _option(
        None, "--budget DURATION", "Such as 10m, from when the first worker is ready.",
        _duration_s, TRIES, keyword="budget", may_change=True)
    top: float | None = _option(
        None, "--top SHARE", "Such as 95%: drop the lightest problems beyond it.",
        lambda value: value.share(barred=0), TRIES, may_change=True)
    deny: tuple[str, ...] = _option(
        (), "--deny SOLUTION", "A name, glob or index to keep out. Repeatable, and a resume may "
        "add more.", panel=TRIES, may_change=True)
    seed: int = _option(
        0, "--seed N", "For the data, searches and order of trials.",
        lambda value: value.integer(least=0, most=2**60), TRIES)
    launch_timeout_s: float = _option(
        10.0, "--launch-timeout DURATION", "The least time before a launch counts as hung.",
        _duration_s, MEASURES, keyword="launch_timeout", may_change=True)
    load: Load = _option(
        "auto", "--load auto|steady|burst", "steady decides under sustained load, and burst in "
        "short turns. auto takes steady for the problems that throttle the device.",
        _one_of(Load), MEASURES)
    tensile: str = _option(
        "", "--tensile CHECKOUT", "Build a config's kernels with this Tensile or TensileLite.",
        panel=TRIES, may_change=True)
    library: str = _option(
        "", "--library DIR", "Race the kernels that TensileCreateLibrary built into this folder.",
        panel=TRIES, may_change=True)
    build_timeout_s: float = _option(
        120.0, "--build-timeout DURATION",
        "How long Tensile may be silent before it counts as hung.",
        _duration_s, TRIES, keyword="build_timeout", may_change=True)
    kernels: tuple[str, ...] = _option(
        (), "--kernel FILE[:NAME]", "Race this file's Triton, HIP, CUDA or Python kernels too. "
        "Repeatable.", panel=TRIES)
    # The two folders may move, but a resume needs the same content.
    tensile_digest: str = ""
    library_digest: str = ""
    # No option sets these. Folders of version 0.1 resume with both off.
    stops_early: bool = True  # `auto` ends a search when more trials would not pay
    verifies: bool = True  # winners are timed again, and a budget begins with a quick pass


@dataclass(frozen=True)
class RunOptions(Settings):
    """RunOptions are all the options of a run: the settings, what to read, and where to run.

    The options that shape the workload are not stored. A resume compares the problems instead.
    """

    output: str = _option(
        "", "-o --output DIR_OR_URI",
        "The run folder; by default one under sweep-runs/. The same command resumes it.")
    verbose: bool = _option(
        False, "-v --verbose", "Show the debug log on standard error.", Value.boolean,
        may_change=True)
    sizes: tuple[str, ...] = _option(
        (), "--size MxNxK[xBATCH]",
        "A problem to add, or a size for a config that has none. Repeatable.", panel=READS)
    dtype: str | None = _option(
        None, "--dtype TYPE", "Where an input names no type.",
        lambda value: value._replace(name="the type").element_type(), READS)
    trans: str | None = _option(
        None, "--trans NN|NT|TN|TT", "Where an input names no transposes.",
        lambda value: value._replace(name="the pair").choice(TRANSPOSE_PAIRS), READS)
    batch: int | None = _option(
        None, "--batch N", "Where an input names no batch.", Value.integer, READS)
    order: str | None = _option(
        None, "--order row|column",
        "For a bare table of M, N and K: row as in aiter or a linear layer, column as in BLAS.",
        _one_of(Literal["row", "column"]), READS)
    tp: int | None = _option(
        None, "--tp N", "The GPUs that a model's layers are split between.", Value.integer, READS)
    ep: int | None = _option(
        None, "--ep N", "The GPUs that a model's experts are dealt to.", Value.integer, READS)
    tokens: tuple[int, ...] | None = _option(
        None, "--tokens LIST|vllm", "A model's batch sizes, such as 1,16,4096. The default, vllm, "
        "is those that vLLM captures and a prefill chunk; vllm,20 adds one to them.",
        read_token_counts, READS)
    hidden_size: int | None = _option(
        None, "--hidden-size N", "For a server's MoE file, whose name omits it.", Value.integer,
        READS)
    top_k: int | None = _option(
        None, "--top-k N", "Experts for each token, for a server's MoE file.", Value.integer, READS)
    only: tuple[str, ...] = _option(
        (), "--only KEY=VALUE", "Keep only dtype=bf16, trans=TN, m=1..256 (or n, k, batch), "
        "size=MxNxK, size=..512, or a list or test with name=GLOB. Repeatable.", panel=READS)
    from_run: tuple[str, ...] = _option(
        (), "--from RUN", "Find an old run's winners by name, and try them first.", panel=TRIES)
    reuse: tuple[str, ...] = _option(
        (), "--reuse RUN", "Take the problems that it finished under the same conditions. "
        "Repeatable.", panel=TRIES, may_change=True)
    device: DeviceChoice = _option(
        "auto", "--device auto|hip|cuda|cpu", "auto takes the GPUs, if any.",
        _one_of(DeviceChoice), WHERE, may_change=True)
    workers: int | None = _option(
        None, "--workers N", "By default one per GPU. On a cluster, the most to use.",
        lambda value: value.integer(most=100_000), WHERE, may_change=True)
    address: str | None = _option(
        None, "--address HOST:PORT|auto", "A running Ray cluster.", panel=WHERE, may_change=True)
    arch: tuple[str, ...] = _option(
        (), "--arch ARCH", "Use only gfx942, or gfx950. Repeatable.", panel=WHERE, may_change=True)
    accelerator: tuple[str, ...] = _option(
        (), "--accelerator TYPE", "Use only such nodes: MI300X, MI355X. Repeatable.",
        panel=WHERE, may_change=True)
    wait_s: float = _option(
        1200.0, "--wait DURATION", "How long to wait with no worker.",
        _duration_s, WHERE, keyword="wait", may_change=True)
    cold: int | None = _option(
        None, "--cold N", "Untimed launches; outranks the files.",
        lambda value: value.integer(least=0), MEASURES)
    hot: int | None = _option(
        None, "--hot N", "Timed launches; outranks the files.", Value.integer, MEASURES)
    rotating_bytes: int | None = _option(
        None, "--rotating-mib MIB", "Operand copies to cycle through; 0 for none.",
        _bytes_from_mib, MEASURES, keyword="rotating_mib")
    workspace_bytes: int | None = _option(
        None, "--workspace-mib MIB", "The most that a solution may need.",
        _bytes_from_mib, MEASURES, keyword="workspace_mib")
    chosen: frozenset[str] = frozenset()  # the fields that the user set, which outrank any file
    # fmt: on

    @classmethod
    def parse(cls, given: Mapping[str, object]) -> "RunOptions":
        """Checks values that are given by keyword. None leaves an option at its default."""
        names = {option.keyword: name for name, option in OPTIONS.items()}
        values: dict[str, Any] = {}
        for keyword, value in given.items():
            if keyword not in names:
                raise TypeError(f"{keyword!r} is not an option; {suggest(keyword, names)}")
            name = names[keyword]
            if value is not None and getattr(cls, name) == ():
                items = value if isinstance(value, list | tuple | set) else [value]
                values[name] = tuple(map(OPTIONS[name].read, items))
            elif value is not None:
                values[name] = OPTIONS[name].read(value)
        return cls(**values, chosen=frozenset(values))

    def settings(self, **from_files: Any) -> Settings:
        """Returns the settings. A value from the files applies where the user chose none."""
        values = {each.name: getattr(self, each.name) for each in fields(Settings)}
        values |= {name: v for name, v in from_files.items() if v and name not in self.chosen}
        return replace(Settings(**values), deny=tuple(sorted(self.deny)))


# By field name.
OPTIONS: dict[str, Option] = {
    each.name: option._replace(keyword=option.keyword or each.name)
    for each in fields(RunOptions)
    if (option := each.metadata.get("option"))
}
