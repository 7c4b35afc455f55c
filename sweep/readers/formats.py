"""This module lists the input formats, in the order in which a file is tried against them."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from sweep.core.errors import InputError
from sweep.core.workload import Workload
from sweep.readers.defaults import InputDefaults
from sweep.readers.expansion import Expansions
from sweep.readers.logs.log import is_log, read_log
from sweep.readers.model.reader import is_model_config, read_model
from sweep.readers.native import read_native
from sweep.readers.rocm.bench import mentions_bench_sizes
from sweep.readers.rocm.find_exact import read_find_exact
from sweep.readers.rocm.gtest import is_gtest, read_gtest
from sweep.readers.rocm.hipblaslt_override import is_hipblaslt_override, read_hipblaslt_override
from sweep.readers.rocm.rocblas_override import is_rocblas_override, read_rocblas_override
from sweep.readers.rocm.sequence import read_sequence
from sweep.readers.rocm.spmm_sizes import is_spmm_sizes, read_spmm_sizes
from sweep.readers.server_configs import is_server_configs, read_server_configs
from sweep.readers.size_table import read_size_table
from sweep.readers.tensile.config import read_tensile
from sweep.readers.tensile.geko import read_geko
from sweep.readers.tensile.logic import read_logic
from sweep.readers.tensile.size_groups import SizeGroup
from sweep.readers.text.source import InputText, open_source
from sweep.readers.text.table import is_table
from sweep.readers.text.yaml_nodes import Node, parse_yaml
from sweep.readers.transformer_engine import is_algorithm_cache, read_algorithm_cache
from sweep.readers.tunableop import is_tunableop, read_tunableop
from sweep.tensile.logic import is_logic

_CONTENT = re.compile(r"^[ \t]*(?!---\s*$)[^# \t\n]", re.M)


@dataclass
class ReadState:
    """A ReadState collects what the readers have found in the files so far.

    Configs and lists of sizes may need each other, so they wait here until every file is read.
    """

    defaults: InputDefaults
    workload: Workload = field(default_factory=Workload)
    groups: list[SizeGroup] = field(default_factory=list)
    size_lists: list[Node] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.expansions = Expansions(self.workload)


class Format(NamedTuple):
    """A Format pairs the test that recognises one kind of input file with its reader."""

    description: str  # for the message about a file in no known format
    recognises: Callable[[str], object]
    read: Callable[[InputText, ReadState], None]


def find_format(source: InputText) -> Format:
    # Only logic and logs may be long, so endless input is refused without trying the rest.
    for each in FORMATS if source.is_whole else FORMATS[:2]:
        if each.recognises(source.head):
            return each
    text = source.text()
    if not _CONTENT.search(text):
        state = "holds only comments" if "#" in text else "is empty"
        raise InputError(source.name, f"{state}; give a file that lists GEMMs")
    raise InputError(
        source.name,
        "is not in a known format. Expected UTF-8 text (not compressed) that holds "
        f"one of: {'; '.join(each.description for each in FORMATS if each.description)}",
    )


def read_source(source: InputText, found: Format, state: ReadState) -> None:
    found.read(source, state)
    source.report_damage(state.workload)


def _has_key(keys: str, flags: int = re.I) -> Callable[[str], object]:
    """Returns a search for a key that begins a line, or is anywhere in a one-line JSON file."""
    return re.compile(rf"""(?:^[ \t{{]*|\A\{{.*, *)["']?(?:{keys})["']? *:""", re.M | flags).search


def _yaml(source: InputText) -> Node:
    return parse_yaml(source.text(), source.name)


def _config(source: InputText) -> Node:
    root = _yaml(source)
    root.require_bounded()
    return root


def _log(source: InputText, state: ReadState) -> None:
    read_log(source, state.defaults, state.workload, state.expansions)


def _logic(source: InputText, state: ReadState) -> None:
    text = "".join(source.blocks())
    state.groups += read_logic(text, source.name, state.workload, state.defaults.for_tensile)


def _geko_log(path: str) -> Workload:
    """Reads the log that a GEKO config names."""
    state = ReadState(InputDefaults())
    with open_source(path) as source:
        found = find_format(source)
        if found in (_LOGIC, *_CONFIG_FORMATS):
            raise InputError(path, "is a config or its sizes; name a log of GEMMs")
        read_source(source, found, state)
    state.expansions.finish()
    return state.workload


_LOGIC = Format("Tensile's library logic", is_logic, _logic)
_CONFIG_FORMATS = (
    Format(
        "a Tensile config (`ProblemType:` or `BenchmarkProblems:`)",
        _has_key("GlobalParameters|BenchmarkProblems|ProblemType|ForkParameters"),
        lambda source, to: to.groups.extend(
            read_tensile(_config(source), to.workload, to.defaults.for_tensile)
        ),
    ),
    Format(
        "a GEKO config (`ARCH:`)",
        _has_key("TRANSA|ARCH|(?i:DestDataType|SIZE_OPTION|GEMM_LOG_PATH)", flags=0),
        lambda source, to: to.groups.extend(read_geko(_config(source), to.workload, _geko_log)),
    ),
    Format(
        "Tensile's sizes (`- Exact:`)",
        re.compile(r"""^[-\[{ \t]*["']?(?:Exact|Range)["']? *:""", re.M | re.I).search,
        lambda source, to: to.size_lists.append(_config(source)),
    ),
)
FORMATS: tuple[Format, ...] = (
    _LOGIC,
    # Logs come early, since an application's output around their lines can look like anything.
    Format(
        "rocblas-bench, hipblaslt-bench or hipsparselt-bench commands; hipblaslt-bench's results; "
        "a library's profile rows or trace; aiter's or TunableOp's log",
        is_log,
        _log,
    ),
    Format(
        "a model's config.json",
        is_model_config,
        lambda source, to: read_model(source.text(), source.name, to.defaults, to.workload),
    ),
    Format(
        "the JSON configs of vLLM, SGLang or aiter",
        is_server_configs,
        lambda source, to: read_server_configs(
            _config(source), source.name, to.defaults, to.workload
        ),
    ),
    Format(
        "gtest YAML (`Tests:` or `include:`)",
        is_gtest,
        lambda source, to: read_gtest(
            source.text(), source.name, to.defaults, to.workload, to.expansions
        ),
    ),
    Format(
        "anchored lists of `{M, N, K}`",
        is_spmm_sizes,
        lambda source, to: read_spmm_sizes(
            source.text(), source.name, to.defaults, to.workload, to.expansions
        ),
    ),
    Format(
        "TunableOp's lines",
        is_tunableop,
        lambda source, to: read_tunableop(source.text(), source.name, to.workload),
    ),
    Format(
        "a hipBLASLt override file",
        is_hipblaslt_override,
        lambda source, to: read_hipblaslt_override(source.text(), source.name, to.workload),
    ),
    Format(
        "a rocBLAS override file",
        is_rocblas_override,
        lambda source, to: read_rocblas_override(source.text(), source.name, to.workload),
    ),
    Format(
        "TransformerEngine's algorithm cache",
        is_algorithm_cache,
        lambda source, to: read_algorithm_cache(source.text(), source.name, to.workload),
    ),
    Format(
        "a table with columns M, N and K",
        is_table,
        lambda source, to: read_size_table(source.text(), source.name, to.defaults, to.workload),
    ),
    Format(
        "a hipblaslt-sequence file (`Layers:`)",
        _has_key("GeneralSettings|Layers"),
        lambda source, to: read_sequence(_yaml(source), to.workload),
    ),
    Format(
        "a find_exact config (`Bench:`)",
        _has_key("Bench|CreateLogic"),
        lambda source, to: read_find_exact(_config(source), to.workload),
    ),
    *_CONFIG_FORMATS,
    Format(
        "gemm-sweep's YAML (`problems:` or `sizes:`)",
        _has_key("problems|sizes|members|m|n|k"),
        lambda source, to: read_native(_yaml(source), to.defaults, to.workload, to.expansions),
    ),
    Format("", mentions_bench_sizes, _log),
)
