"""This module reads and writes the results files of PyTorch's TunableOp."""

import re
import subprocess
import sys
from collections.abc import Iterable, Sequence
from itertools import filterfalse
from pathlib import Path

from sweep.core.dtypes import is_complex, is_fp8
from sweep.core.errors import InputError
from sweep.core.problem import Problem
from sweep.core.units import format_bytes
from sweep.export.overrides import (
    CannotHold,
    Choice,
    ExportOutput,
    FileFault,
    Item,
    Loaded,
    Origin,
    OverrideFormat,
    c_fields,
    numbered_lines,
    stamp_of,
)
from sweep.providers import HIPBLASLT, ROCBLAS
from sweep.readers.tunableop import (
    BATCHED,
    KINDS,
    PLAIN,
    SCALED,
    TF32,
    TYPES,
    VALIDATOR,
    WITH_BIAS,
    is_tunableop,
    read_signature,
)

_ORDINALS = 8  # a full node, since the target may have more GPUs than the run had
_NAMES = {dtype: name for name, dtype in TYPES.items()}
_PT, _ARCH = "PT_VERSION", "GCN_ARCH_NAME"
_BUILDS = {HIPBLASLT: "HIPBLASLT_VERSION", ROCBLAS: "ROCBLAS_VERSION"}
_SOLUTION = re.compile(r"Default|Gemm_(Hipblaslt|Rocblas)_([NT]{2}_)?(-?[0-9]{1,10})")
_HIT = re.compile(r"ResultEntry found for ([^,\s]+),(\S+)")
_MISS = "returning null ResultEntry"
_PRINT_VALIDATORS = (
    "import torch; [print('Validator', *v, sep=',') for v in torch.cuda.tunable.get_validators()]"
)
_IMPORT_LIMIT_S = 300
_HOW_TO_GET_ONE = (
    "give a results file that PyTorch wrote on the target, as this does there: "
    f'python -c "{_PRINT_VALIDATORS}" > like.csv'
)


def _release(validators: dict[str, str]) -> tuple[int, int] | None:
    match = re.match(r"([0-9]{1,4})\.([0-9]{1,4})\.", validators.get(_PT, ""))
    return (int(match[1]), int(match[2])) if match else None


def _item(line: int, fields: list[str]) -> Item:
    if len(fields) < 3:
        raise ValueError("it names no solution; tune it with `sweep run`")
    op, params, solution = fields[:3]
    if not (named := _SOLUTION.fullmatch(solution)):
        raise ValueError(
            f"{solution[:60]!r} is no solution's name; "
            "write Default, Gemm_Hipblaslt_INDEX or Gemm_Rocblas_INDEX"
        )
    try:
        problem = read_signature(op, params, "")[0]
    except InputError as fault:
        # PyTorch has more types than can be tuned here.
        if not re.fullmatch(rf"(?:{'|'.join(KINDS)})_\S+", op) or "operator" not in fault.message:
            raise ValueError(f"{fault.message}; copy it from a file that PyTorch wrote") from None
        problem = None
    if op[-2:].lower() != params[:2].replace("c", "t"):
        raise ValueError("the operator and its parameters disagree on the transposes; correct one")
    return Item(line, (op, params), named[1] and named[1].lower(), int(named[3] or 0), problem)


def _names_lds(item: Item) -> bool:
    return "_ld_" in str(item.key)


def _check_validators(loaded: Loaded, lines: dict[str, int]) -> None:
    given = loaded.validators
    missing = [key for key in (_PT, _ARCH, *_BUILDS.values()) if key not in given]
    if "HIP_VERSION" not in given and "ROCM_VERSION" not in given:
        missing.append("HIP_VERSION or ROCM_VERSION")
    refused = "so PyTorch refuses the whole file; take the validators from the target"
    if missing:
        loaded.faults.append(FileFault("stamp", [1], f"it lacks {', '.join(missing)}, {refused}"))
    for key, value in given.items():
        if not re.fullmatch(r'[^\s"]+', value) or (key == _PT and "+" in value):
            why = f"{key} is {value[:60]!r}, {refused}"
            loaded.faults.append(FileFault("stamp", [lines[key]], why))
    for library, key in _BUILDS.items():
        if key in given:
            loaded.stamps[library] = stamp_of(library, given[key]), lines[key]
    if _ARCH in given:
        loaded.stamps["arch"] = given[_ARCH].partition(":")[0], lines[_ARCH]


def _scaled_signature(problem: Problem) -> tuple[str, str]:
    if problem.batch > 1 or problem.scale_a != problem.scale_b or problem.scale_a == "none":
        raise CannotHold("PyTorch's fp8 product is not batched, and scales A and B alike")
    types = "_".join(_NAMES[dtype] for dtype in (problem.a_type, problem.b_type, problem.d_type))
    # Here the type is spelled as a ScalarType.
    bias = _NAMES[problem.bias_type] if problem.bias_type else "None"
    rowwise = int(problem.scale_a == "vector")
    return f"{SCALED}_{types}", f"_rw_{rowwise}_bias_{bias[0].upper()}{bias[1:]}"


def _plain_signature(problem: Problem) -> tuple[str, str]:
    usual = Problem.fill(1, 1, 1, problem.a_type).compute_type
    if {*problem.types, problem.bias_type or problem.a_type} != {problem.a_type}:
        raise CannotHold("TunableOp has one type for all operands, except with fp8")
    if problem.scales or problem.compute_type not in (usual, "xf32"):
        raise CannotHold("TunableOp has no key for its scales or compute type")
    if problem.bias_type and problem.batch > 1:
        raise CannotHold("TunableOp has no batched product with a bias")
    kind = WITH_BIAS if problem.bias_type else BATCHED if problem.batch > 1 else PLAIN
    return f"{kind}_{TF32 if problem.compute_type == 'xf32' else _NAMES[problem.a_type]}", ""


def _pattern(path: Path) -> str:
    """Returns the path with a %d for the device's ordinal.

    PyTorch searches the whole path for the %d, its folders included.
    """
    if "%d" in str(path.parent):
        raise InputError("-o", "PyTorch would replace the %d in this folder's name; choose another")
    return str(path if "%d" in path.name else path.with_name(f"{path.stem}%d{path.suffix}"))


class TunableOpFormat(OverrideFormat):
    """TunableOpFormat is the file, one for each GPU, that PYTORCH_TUNABLEOP_FILENAME names."""

    title = "TunableOp"
    libraries = (HIPBLASLT, ROCBLAS)
    on_collision = "PyTorch keeps only the first"
    log_recipe = "PYTORCH_TUNABLEOP_VERBOSE=3"

    def recognises(self, text: str) -> bool:
        return is_tunableop(text)

    def load(self, text: str) -> Loaded:
        loaded, lines, spoilt = Loaded(), {}, []
        if text.startswith("\ufeff"):
            why = "a byte order mark hides this line from PyTorch; save the file without one"
            loaded.faults.append(FileFault("encoding", [1], why))
        for number, line in numbered_lines(text.removeprefix("\ufeff")):
            fields = c_fields(line.removesuffix("\r"))
            if line.endswith("\r") and len(fields) == 3:  # after a time, it does no harm
                spoilt.append(number)
            if fields[0] == VALIDATOR and len(fields) >= 3:
                loaded.validators[fields[1]], lines[fields[1]] = fields[2], number
            elif line.strip():
                loaded.entries += 1
                try:
                    loaded.items.append(_item(number, fields))
                except ValueError as fault:
                    loaded.drop(number, str(fault))
        if spoilt:
            why = "PyTorch takes the carriage return for part of the last value; use LF endings"
            loaded.faults.append(FileFault("line_ending", spoilt, why))
        _check_validators(loaded, lines)
        if (_release(loaded.validators) or (0, 0)) >= (2, 8):
            for item in filterfalse(_names_lds, loaded.items):
                loaded.drop(item.line, "this signature is that of PyTorch 2.6; tune it again")
            loaded.items = list(filter(_names_lds, loaded.items))
        return loaded

    def used(self, items: Sequence[Item], log: Iterable[str]) -> set[int] | None:
        found, logged = set(), False
        for line in log:
            if hit := _HIT.search(line):
                found.add(hit.groups())
            logged = logged or bool(hit) or _MISS in line
        return {item.line for item in items if item.key in found} if logged else None

    def load_local(self) -> Loaded | None:
        # A child process asks, since PyTorch is not a dependency, and loads its own ROCm libraries.
        command = [sys.executable, "-P", "-c", _PRINT_VALIDATORS]
        try:
            child = subprocess.run(
                command, capture_output=True, timeout=_IMPORT_LIMIT_S, check=True
            )
        except subprocess.SubprocessError:
            return None
        return self.load(child.stdout.decode(errors="replace"))

    def prepare(self, like: Loaded | None) -> None:
        if not like or not (release := _release(like.validators)):
            unknown = f"this file has no {_PT}" if like else "no PyTorch for ROCm answers here"
            raise InputError(
                "--like", f"the validators are the target's, and {unknown}; {_HOW_TO_GET_ONE}"
            )
        if fault := next((each for each in like.faults if each.kind == "stamp"), None):
            raise InputError("--like", fault.message)
        self._validators, self._release = like.validators, release
        # Signatures gained leading dimensions in 2.7. A nightly build may be on either side of
        # that change, so the file's own entries decide where it has any.
        shown = list(map(_names_lds, like.items))
        self._has_lds = any(shown) if shown else release >= (2, 7)

    def key(self, problem: Problem) -> tuple[str, str]:
        trans = problem.trans_a + problem.trans_b
        if not {*problem.types, problem.bias_type or problem.a_type} <= _NAMES.keys():
            raise CannotHold("TunableOp has no names for its types")
        if "C" in trans or problem.e_type or problem.alpha_vector or problem.ldc != problem.ldd:
            raise CannotHold("TunableOp has no conjugation, second output, alpha vector or ldd")
        activations = ("none", "relu", "gelu") if problem.bias_type else ("none",)
        if problem.activation not in activations:
            raise CannotHold("PyTorch fuses only relu and gelu, and only with a bias")
        if problem.compute_type == "xf32" and not self._has_lds:
            raise CannotHold("TunableOp has no tf32 before PyTorch 2.7")
        signature = _scaled_signature if is_fp8(problem.a_type) else _plain_signature
        op, tail = signature(problem)
        params = f"{trans.lower()}_{problem.m}_{problem.n}_{problem.k}"
        if problem.batch > 1:
            params += f"_B_{problem.batch}"
        if self._has_lds:
            params += f"_ld_{problem.lda}_{problem.ldb}_{problem.ldc}{tail}"
        return f"{op}_{trans}", params

    def require_loadable(self, choice: Choice, origin: Origin) -> None:
        problem = choice.problem
        if choice.library == HIPBLASLT and is_complex(problem.a_type):
            raise CannotHold("TunableOp does not offer hipBLASLt for complex types")
        is_tf32 = problem.compute_type == "xf32"
        if choice.library == ROCBLAS and (is_tf32 or not choice.solution_index):
            raise CannotHold("TunableOp cannot name rocBLAS's default, nor use it for tf32")

    def render(
        self, choices: Sequence[Choice], others: Sequence[Problem], origin: Origin, path: Path
    ) -> ExportOutput:
        lines = [f"{VALIDATOR},{key},{value}" for key, value in self._validators.items()]
        for each in choices:
            op, params = self.key(each.problem)
            trans = f"{op[-2:]}_" if each.library == HIPBLASLT and not self._has_lds else ""
            name = f"Gemm_{each.library.title()}_{trans}{each.solution_index}"
            lines.append(f"{op},{params},{name},{each.time_us / 1e3:.6g}")
        pattern, text = _pattern(path), "\n".join(lines) + "\n"
        files = {Path(pattern.replace("%d", str(at), 1)): text for at in range(_ORDINALS)}
        variables = {
            "PYTORCH_TUNABLEOP_ENABLED": "1",
            "PYTORCH_TUNABLEOP_TUNING": "0",
            "PYTORCH_TUNABLEOP_FILENAME": pattern,
        }
        notes = [
            f"Each GPU reads its own file. They are alike, so copy one for GPU {_ORDINALS} on."
        ]
        if limits := [each.workspace_bytes for each in choices if each.library == HIPBLASLT]:
            notes.append(
                f"A solution fails unless PyTorch's workspace exceeds its need, and these were "
                f"allowed {format_bytes(max(limits))}; --workspace-mib lowers that."
            )
            # Earlier releases may count this variable in bytes.
            if self._release >= (2, 6):
                variables["HIPBLASLT_WORKSPACE_SIZE"] = str(max(limits) // 1024 + 1024)
        return ExportOutput(files, variables, notes)
