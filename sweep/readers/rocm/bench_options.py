"""This module parses the options of rocblas-bench, hipblaslt-bench and hipsparselt-bench."""

import re
from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

from sweep.core.errors import InputError, suggest
from sweep.core.members import MOST_MEMBERS, Member
from sweep.core.values import Value
from sweep.readers.rocm.bench_calls import NUMBERS, BenchCall, CallKind, LeftOut
from sweep.readers.rocm.bench_kinds import Options, library_of, read_kind

_ALIASES = {
    "-m": "--sizem",
    "-n": "--sizen",
    "-k": "--sizek",
    "-f": "--function",
    "-r": "--precision",
    "-i": "--iters",
    "-j": "--cold_iters",
    "-v": "--verify",
    "--batch": "--batch_count",
}
# Older releases of rocblas-bench have these names.
_RENAMED = {"rocblas": {"c_noalias_d": "outofplace", "flush_malloc_size": "flush_memory_size"}}
_SHARED_VALUES = """sizem sizen sizek lda ldb ldc ldd stride_a stride_b stride_c stride_d alpha beta
    alphai betai batch_count function precision a_type b_type c_type d_type compute_type iters
    cold_iters initialization solution_index workspace device function_filter yaml"""
_SHARED_SWITCHES = "any_stride HMM log_function_name"
_WITH_VALUE = {
    "rocblas": f"""{_SHARED_VALUES} transposeA transposeB verify algo flags api math_mode
        flush_batch_count flush_memory_size parallel_devices name_filter workspace_size
        composite_compute_type -t test arithmetic_check flush_malloc_size use_hipblaslt diag side
        uplo incx incy incb kl ku stride_x stride_y geam_ex_op""",
    "hipblaslt": f"""{_SHARED_VALUES} transA transB algo_method requested_solution api_method splitk
        wgm activation_type activation_arg1 activation_arg2 bias_type bias_source bias_stride
        rotating skip_slow_solution_ratio lde stride_e aux_type scale_type batch_mode
        compute_input_typeA compute_input_typeB scaleABlockRowSize scaleABlockColSize
        scaleBBlockRowSize scaleBBlockColSize algo int4_encoding sm_count_target cotenant-cus
        cotenant-max-occupancy streamk_tile_scheduling hybrid_assignment_policy
        uniform_summation_order adaptive_warmup_time adaptive_sample_time adaptive_measure_time
        adaptive_max_measure_time adaptive_min_iters adaptive_max_iters adaptive_noise_threshold
        adaptive_stability_threshold adaptive_stability_window adaptive_stability_interval""",
    "hipsparselt": f"""{_SHARED_VALUES} transposeA transposeB verify algo prune_algo search_iters
        activation_type activation_arg1 activation_arg2 bias_type bias_stride func_version order
        order_a order_b order_c order_d""",
}
_SWITCHES = {
    "rocblas": f"""{_SHARED_SWITCHES} outofplace atomics_allowed atomics_not_allowed fortran
        log_datatype -z c_noalias_d""",
    "hipblaslt": f"""{_SHARED_SWITCHES} verify bias_vector flush use_gpu_timer grouped_gemm
        scaleAlpha_vector use_e gradient amaxD amaxScaleA amaxScaleB swizzleA swizzleB c_equal_d
        use_user_args print_kernel_info dump_matrix scaleA scaleB scaleC scaleD scaleD_vector
        c_noalias_d adaptive""",
    "hipsparselt": f"""{_SHARED_SWITCHES} sparse_b search bias_vector alpha_vector_scaling
        c_noalias_d""",
}
# These are switches in some releases, and take a value in others.
_VALUE_IS_OPTIONAL = ("--scaleA", "--scaleB", "--scaleC", "--scaleD")
# The releases of 2023 take a value for many switches, and a count for --grouped_gemm.
_SWITCH_VALUE = re.compile(r"[0-9]+|true|false")
_USUAL_FUNCTION = {"rocblas": "gemm", "hipblaslt": "matmul", "hipsparselt": "spmm"}
_NEXT_OPTION = re.compile(r"--|-[a-z]$")
_ANY_OPTION = re.compile(r"--?[a-zA-Z]")
# Nine digits are within the range of every one of NUMBERS.
_NUMBER = re.compile(
    r" --?([mnk](?<= -.)|(?<=--)(?:ld[a-e]|stride_[a-e]|batch_count|solution_index))"
    r" (0|[1-9][0-9]{0,8})(?![^ ])"
)
_MOST_TEMPLATES = 4096


class UnknownOption(InputError):
    """An UnknownOption may come from a newer release, so it costs only its own command."""


class _Template(NamedTuple):
    """A _Template holds a command's kind and numbers, and serves others that differ in numbers."""

    kind: CallKind
    numbers: dict[str, int]


def _spelled(names: str) -> frozenset[str]:
    return frozenset(name if name.startswith("-") else f"--{name}" for name in names.split())


_OPTIONS = {name: (_spelled(_WITH_VALUE[name]), _spelled(_SWITCHES[name])) for name in _SWITCHES}


class _CommandLineOptions(Options):
    dashes = "--"


def _read_options(library: str, words: Sequence[str]) -> dict[str, Value]:
    """Returns the options by name. A repeated one keeps its last value, as upstream."""
    with_value, switches = _OPTIONS[library]
    options: dict[str, Value] = {}
    rest = list(reversed(words))
    while rest:
        word = rest.pop()
        option, text = _ALIASES.get(word, word), "1"
        if option in with_value:
            if not rest or _NEXT_OPTION.match(rest[-1]):
                raise InputError("", f"{word} has no value; add one after it")
            text = rest.pop()
        elif option not in switches:
            remedy = suggest(word, with_value | switches)
            if word.partition("=")[0] in with_value:
                remedy = f"write {word.replace('=', ' ', 1)}"
            elif re.match("[\u2010-\u2015]", word):
                remedy = "replace the typographic dash with - or --"
            elif not word.startswith("-"):
                remedy = "remove it, or the line if other output broke into it"
            error = UnknownOption if word.startswith("-") else InputError
            raise error("", f"{word[:60]!r} is not an option of {library}-bench; {remedy}")
        elif option in _VALUE_IS_OPTIONAL:
            text = rest.pop() if rest and not _ANY_OPTION.match(rest[-1]) else text
        elif rest and _SWITCH_VALUE.fullmatch(rest[-1]) and rest.pop() in ("0", "false"):
            options.pop(_name(library, option), None)
            continue
        options[_name(library, option)] = Value(text, word, "")
    return options


def _name(library: str, option: str) -> str:
    name = option.lstrip("-")
    return _RENAMED[library].get(name, name) if library in _RENAMED else name


def is_option(library: str, word: str) -> bool:
    return any(_ALIASES.get(word, word) in options for options in _OPTIONS[library])


def read_call(library: str, words: Sequence[str], place: str) -> BenchCall | LeftOut:
    found = _read_template(library, words, place)
    return found if isinstance(found, LeftOut) else found.kind.sized(found.numbers)


class CallReader:
    """A CallReader reads unquoted options like `read_call`, but is quick on a long log.

    A log's commands differ in little but their numbers, so the rest is parsed once.
    """

    def __init__(self) -> None:
        self._templates: dict[tuple[str, ...], _Template] = {}

    def read(self, library: str, arguments: str, place: str) -> BenchCall | LeftOut:
        parts = _NUMBER.split(arguments)
        key = (library, *parts[::3], *parts[1::3])
        if template := self._templates.get(key):
            numbers = dict(zip(parts[1::3], map(int, parts[2::3]), strict=True))
            return template.kind.sized(template.numbers | numbers)
        found = _read_template(library, words := arguments.split(), place)
        if isinstance(found, LeftOut):
            return found
        # Of a repeated option only the last value counts, and a group's sizes are in its kind.
        options = [_ALIASES.get(word, word) for word in words if word.startswith("-")]
        is_plain = len(set(options)) == len(options) and "--grouped_gemm" not in options
        if is_plain and len(self._templates) < _MOST_TEMPLATES:
            self._templates[key] = found
        return found.kind.sized(found.numbers)


def _read_template(library: str, words: Sequence[str], place: str) -> _Template | LeftOut:
    # Values carry no place, so that the commands of one kind have equal options.
    try:
        return _parse(library, words)
    except InputError as error:
        raise type(error)(place, error.message) from None


@lru_cache(1024)
def _kind(library: str, function: str, options: tuple[tuple[str, Value], ...]) -> CallKind:
    return read_kind(library, function, _CommandLineOptions(options))


def _members(words: Sequence[str]) -> str:
    """Returns a group's members, as `read_members` takes them, from options that repeat."""
    lists: dict[str, list[int]] = defaultdict(list)
    count = 1
    for word, after in pairwise(words):
        name = _ALIASES.get(word, word).removeprefix("--size").removeprefix("--")
        if word.startswith("-") and name in Member._fields:
            lists[name].append(Value(after, word, "").integer(least=0))
        elif word == "--grouped_gemm" and after.isdecimal():  # as in 2023
            count = Value(after, word, "").integer(0, MOST_MEMBERS)
    count = max([count, *map(len, lists.values())])
    # As upstream, a list that is too short gives its last value to every member.
    columns = {name: [128] * count for name in "mnk"} | {
        name: each if len(each) == count else each[-1:] * count for name, each in lists.items()
    }
    rows = zip(*columns.values(), strict=True)
    return " ".join(str(Member(**dict(zip(columns, row, strict=True)))) for row in rows)


def _parse(library: str, words: Sequence[str]) -> _Template | LeftOut:
    if {"-h", "--help", "--version"} & set(words):
        return LeftOut("it only prints help")
    if "--yaml" in words:
        return LeftOut("it takes its problems from a --yaml file, which is not followed")
    functions = [after for word, after in pairwise(words) if word in ("-f", "--function")]
    function = functions[-1] if functions else {"hipblaslt": "matmul"}.get(library)
    if function is None:
        _read_options(library, words)  # a misspelt -f is the likelier mistake
        raise InputError(
            "",
            f"{library}-bench has no default function; "
            f"add one, such as -f {_USUAL_FUNCTION[library]}",
        )
    if library_of(function) != library:
        return LeftOut(f"{function} is not a GEMM")
    options = _read_options(library, words)
    if "grouped_gemm" in options:
        options["grouped_gemm"] = Value(_members(words), "--grouped_gemm", "")
    numbers = {}
    for name, most in NUMBERS.items():
        if value := options.pop(f"size{name}" if len(name) == 1 else name, None):
            # hipsparselt-bench takes -1 for an ld or stride that it should choose.
            may_be_unset = library == "hipsparselt" and name.startswith(("ld", "stride"))
            least = -1 if may_be_unset else 0
            numbers[name] = value.integer(-most - 1 if name == "solution_index" else least, most)
    return _Template(_kind(library, function, tuple(options.items())), numbers)
