"""This module reads the keys of a gtest case or a profile row as the equivalent bench options."""

import re
from collections.abc import Mapping

from sweep.core.dtypes import DTYPES, is_fp8
from sweep.core.errors import InputError
from sweep.core.values import Value
from sweep.core.workload import Workload
from sweep.readers.defaults import InputDefaults
from sweep.readers.rocm.bench_calls import NUMBERS, CallKind, LeftOut
from sweep.readers.rocm.bench_kinds import Options, library_of, read_kind
from sweep.readers.rocm.gtest_cases import FUNCTION_KEYS, Case
from sweep.readers.rocm.gtest_yaml import Scalar, items

_VALUES = """alpha beta alphai betai precision a_type b_type c_type d_type compute_type iters
    cold_iters math_mode composite_compute_type activation_type activation_arg1 activation_arg2
    bias_type bias_source bias_stride scaleA scaleB aux_type batch_mode compute_input_typeA
    compute_input_typeB transA transB rotating flush_memory_size flush_batch_count grouped_gemm
    scaleABlockRowSize scaleABlockColSize scaleBBlockRowSize scaleBBlockColSize"""
_SWITCHES = """any_stride outofplace bias_vector flush scaleAlpha_vector use_e gradient amaxD
    amaxScaleA amaxScaleB swizzleA swizzleB scaleC scaleD scaleE sparse_b alpha_vector_scaling"""
_SWITCH_OPTIONS = frozenset(_SWITCHES.split())
# This maps a key, in lower case, to its option.
_OPTIONS = {name.lower(): name for name in f"{_VALUES} {_SWITCHES}".split()} | {
    "swizzle_a": "swizzleA",
    "swizzle_b": "swizzleB",
    "user_allocated_workspace": "workspace",
    "gsu_vector": "splitk",
    "wgm_vector": "wgm",
    **{f"order{name}": f"order_{name}" for name in "abcd"},
}
# The libraries write these for an option that is not set.
_UNSET = {
    **dict.fromkeys(("rotating", "flush_memory_size", "workspace", "grouped_gemm"), "0"),
    **dict.fromkeys(("compute_type", "composite_compute_type", "splitk", "wgm"), "-1"),
    "flush_batch_count": "1",
}
_WITHOUT_EFFECT = """name category known_bug_platforms gpu_arch os_flags initialization algo flags
    algo_method api_method api atomics_mode scale_type solution_name kernel_name norm_check timing
    unit_check allclose_check requested_solution_num use_gpu_timer print_kernel_info c_equal_d
    c_noalias_d workspace_size prune_algo search search_iters func_version scan call_count"""
KIND_KEYS = ("function", *FUNCTION_KEYS, *_OPTIONS)
KNOWN_KEYS = frozenset([*KIND_KEYS, *NUMBERS, *_WITHOUT_EFFECT.split()])
_TYPED_FUNCTION = re.compile(r"([hsdcz])(gemm(?:_batched|_strided_batched)?)")
_FOREIGN_TYPE = re.compile(r"(b?f16|[iu]8|[iu]32)_c|u(8|32)_r|c_\w+_pedantic_r")
_SCAN = -999


def single(case: Case, key: str) -> Value:
    """Returns a key's value, and refuses a list or a mapping."""
    tree, name = case[key], key.upper() if len(key) == 1 else key
    if not isinstance(tree, Scalar):
        raise InputError(
            items(tree)[0].place, f"{name} takes single values; check the indentation here"
        )
    return Value(str(tree), name, tree.place)


def with_default_batch(
    numbers: dict[str, int], kind: CallKind, defaults: InputDefaults, workload: Workload
) -> dict[str, int]:
    if not defaults.batch or "batch_count" in numbers or not kind.is_batched:
        return numbers
    workload.options_used.add("batch")
    return numbers | {"batch_count": defaults.batch}


def read_numbers(case: Case) -> dict[str, int]:
    """Returns the case's NUMBERS. Test suites hold sizes of any sign and length on purpose."""
    numbers = {
        key: single(case, key).integer(-(2**64), 2**64) for key in (*NUMBERS, "scan") if key in case
    }
    scan = numbers.pop("scan", _SCAN)
    return {key: scan if number == _SCAN else number for key, number in numbers.items()}


def read_case_kind(
    case: Case, place: str, defaults: InputDefaults, workload: Workload, is_logged: bool = False
) -> CallKind | LeftOut:
    """Returns the case's kind of call. `is_logged` says that an application made the call."""
    key = next((key for key in (*FUNCTION_KEYS, "function") if key in case), None)
    if not key or not (written := single(case, key).text):
        raise InputError(place, "this has no function; add one, and check the indentation")
    function = re.sub(r"^(rocblas|hipblaslt|hipsparselt|testing)_|_64$", "", written.lower())
    if typed := _TYPED_FUNCTION.fullmatch(function):
        function = typed[2]
    if "_bad_arg" in function:
        return LeftOut("a bad_arg test only checks that bad arguments are refused")
    if not (library := library_of(function)):
        return LeftOut(f"{written} is not a GEMM")
    options = _options(case)
    for name in ("a_type", "b_type", "c_type", "d_type", "compute_type"):
        if name in options and _FOREIGN_TYPE.fullmatch(options[name].text):
            return LeftOut(f"no GEMM can be tuned in {options[name].text}")
    if typed:
        options["a_type"] = Value(typed[1], key, place)
    if defaults.dtype and options.keys().isdisjoint(("a_type", "precision")):
        workload.options_used.add("dtype")
    if defaults.trans and not options.keys() >= {"transA", "transB"}:
        workload.options_used.add("trans")
    notes = _settle_types(options, library, function, defaults, place)
    notes += _settle_transposes(options, defaults, place)
    for name in ("alpha", "beta", "alphai", "betai"):
        if name in options and options[name].text.lower() == "nan":
            options[name] = options[name]._replace(text="0")
            notes.append(f"{name} is NaN, which upstream's tests run as 0")
    if is_logged and library == "rocblas":
        # The application chose where D lies; only the bench program puts it over C.
        options["outofplace"] = Value("1", "outofplace", place)
        if any(options[name].text == "2" for name in ("alpha", "beta") if name in options):
            notes.append("rocBLAS logs any alpha or beta but 0, 1 and -1 as 2, which is used")
    kind = read_kind(library, function, options)
    return kind._replace(notes=(*notes, *kind.notes))


def _options(case: Case) -> Options:
    options = Options()
    for key, name in _OPTIONS.items():
        if key in case:
            value = single(case, key)._replace(name=name)
            if name in _SWITCH_OPTIONS:
                if value.boolean():
                    options[name] = value._replace(text="1")
            elif value.text != _UNSET.get(name, "*") and not value.text.endswith("_invalid"):
                options[name] = value
    return options


def _settle_types(
    options: Options, library: str, function: str, defaults: InputDefaults, place: str
) -> list[str]:
    notes = []
    if "a_type" in options:
        options["precision"] = options["a_type"]
    elif "precision" not in options:
        dtype = defaults.dtype or ("f32" if library == "rocblas" else "f16")
        options["precision"] = Value(dtype, "--dtype", place)
        for name, value in _usual_types(dtype, library).items():
            options.setdefault(name, Value(value, "--dtype", place))
        if not defaults.dtype:
            notes.append(f"no type is given, so {dtype} is assumed; --dtype chooses another")
    elif not options["precision"].text:
        raise options["precision"].error("so there are no types; check its list's indentation")
    if library == "rocblas" and "_ex" not in function:
        for name in "abcd":
            options.pop(f"{name}_type", None)
    if function.endswith("_ex3"):
        # Its log gives the composite type under the plain key.
        compute = options.get("compute_type")
        if compute and not compute.text.endswith("_r"):
            options["composite_compute_type"] = options.pop("compute_type")
        options.setdefault("compute_type", Value("f32", "compute_type", place))
    return notes


def _usual_types(dtype: str, library: str) -> Mapping[str, str]:
    """Returns the output and compute types for inputs of `dtype`.

    The bench program's own defaults would not suit every input type.
    """
    output = DTYPES[dtype].usual_output or dtype
    if library == "hipsparselt":
        output = "f32" if is_fp8(dtype) else dtype
    return {"c_type": output, "d_type": output, "compute_type": DTYPES[dtype].usual_compute}


def _settle_transposes(options: Options, defaults: InputDefaults, place: str) -> list[str]:
    is_whole = "transA" in options and "transB" in options
    for name, letter in zip("AB", defaults.trans or "NN", strict=True):
        # The three programs spell it in two ways.
        options[f"transpose{name}"] = options.setdefault(
            f"trans{name}", Value(letter, "--trans", place)
        )
    if is_whole or defaults.trans:
        return []
    assumed = options["transA"].text + options["transB"].text
    return [f"the transposes are not given, so {assumed} is assumed; --trans chooses others"]
