"""This module parses the options of rocblas-bench, hipblaslt-bench and hipsparselt-bench."""

import re
from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise

from sweep.core.errors import InputError, suggest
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
_SHARED_VALUES = """sizem sizen sizek lda ldb ldc ldd stride_a stride_b stride_c stride_d alpha beta
    alphai betai batch_count function precision a_type b_type c_type d_type compute_type iters
    cold_iters initialization solution_index workspace device function_filter yaml"""
_SHARED_SWITCHES = "any_stride HMM log_function_name"
_WITH_VALUE = {
    "rocblas": f"""{_SHARED_VALUES} transposeA transposeB verify algo flags api math_mode
        flush_batch_count flush_memory_size parallel_devices name_filter workspace_size
        composite_compute_type -t""",
    "hipblaslt": f"""{_SHARED_VALUES} transA transB algo_method requested_solution api_method splitk
        wgm activation_type activation_arg1 activation_arg2 bias_type bias_source bias_stride scaleA
        scaleB rotating skip_slow_solution_ratio lde stride_e aux_type scale_type batch_mode
        compute_input_typeA compute_input_typeB scaleABlockRowSize scaleABlockColSize
        scaleBBlockRowSize scaleBBlockColSize""",
    "hipsparselt": f"""{_SHARED_VALUES} transposeA transposeB verify algo prune_algo search_iters
        activation_type activation_arg1 activation_arg2 bias_type bias_stride func_version order
        order_a order_b order_c order_d""",
}
_SWITCHES = {
    "rocblas": f"""{_SHARED_SWITCHES} outofplace atomics_allowed atomics_not_allowed fortran
        log_datatype -z""",
    "hipblaslt": f"""{_SHARED_SWITCHES} verify bias_vector flush use_gpu_timer grouped_gemm
        scaleAlpha_vector use_e gradient amaxD amaxScaleA amaxScaleB swizzleA swizzleB c_equal_d
        use_user_args print_kernel_info dump_matrix scaleC scaleD""",
    "hipsparselt": f"""{_SHARED_SWITCHES} sparse_b search bias_vector alpha_vector_scaling
        c_noalias_d""",
}
_VALUE_IS_OPTIONAL = ("--scaleC", "--scaleD")  # switches in 2024, and 0 or 1 since
_USUAL_FUNCTION = {"rocblas": "gemm", "hipblaslt": "matmul", "hipsparselt": "spmm"}
_NEXT_OPTION = re.compile(r"--|-[a-z]$")


def _spelled(names: str) -> frozenset[str]:
    return frozenset(name if name.startswith("-") else f"--{name}" for name in names.split())


_OPTIONS = {name: (_spelled(_WITH_VALUE[name]), _spelled(_SWITCHES[name])) for name in _SWITCHES}


class _CommandLineOptions(Options):
    dashes = "--"


def _read_options(library: str, words: Sequence[str]) -> dict[str, Value]:
    """Returns the options by name. A repeated one keeps its last value, as upstream."""
    with_value, switches = _OPTIONS[library]
    options, rest = {}, list(reversed(words))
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
            raise InputError("", f"{word!r} is not an option of {library}-bench; {remedy}")
        elif option in _VALUE_IS_OPTIONAL and rest and rest[-1].isdigit():
            text = rest.pop()
        options[option.lstrip("-")] = Value(text, word, "")
    return options


def is_option(library: str, word: str) -> bool:
    return any(_ALIASES.get(word, word) in options for options in _OPTIONS[library])


def read_call(library: str, words: Sequence[str], place: str) -> BenchCall | LeftOut:
    # Values carry no place, so that the commands of one kind have equal options.
    try:
        return _read_call(library, words)
    except InputError as error:
        raise InputError(place, error.message) from None


@lru_cache(1024)
def _kind(library: str, function: str, options: tuple[tuple[str, Value], ...]) -> CallKind:
    return read_kind(library, function, _CommandLineOptions(options))


def _read_call(library: str, words: Sequence[str]) -> BenchCall | LeftOut:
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
        pairs = pairwise(words)
        sizes = [after for word, after in pairs if _ALIASES.get(word, word).startswith("--size")]
        options["grouped_gemm"] = Value(",".join(sizes), "--grouped_gemm", "")
    numbers = {}
    for name, most in NUMBERS.items():
        if value := options.pop(f"size{name}" if len(name) == 1 else name, None):
            # hipsparselt-bench takes -1 for an ld or stride that it should choose.
            may_be_unset = library == "hipsparselt" and name.startswith(("ld", "stride"))
            least = -1 if may_be_unset else 0
            numbers[name] = value.integer(-most - 1 if name == "solution_index" else least, most)
    return _kind(library, function, tuple(options.items())).sized(numbers)
