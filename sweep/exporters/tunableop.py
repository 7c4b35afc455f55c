"""This module reads and writes the results files of PyTorch's TunableOp."""

import re
import subprocess
import sys
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import filterfalse
from pathlib import Path

from sweep.core.dtypes import is_complex, is_fp8
from sweep.core.errors import InputError
from sweep.core.fields import MX
from sweep.core.problem import Problem
from sweep.core.units import MIB, format_bytes
from sweep.core.workload import Entry, Timing
from sweep.exporters.c_parsing import c_fields, numbered_lines
from sweep.exporters.overrides import (
    CannotHold,
    Choice,
    ExportOutput,
    FileFault,
    Item,
    Loaded,
    LoggedCalls,
    LogReading,
    Origin,
    OverrideFormat,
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
_MISS = re.compile(r"returning null ResultEntry(?: for ([^,\s]+),(\S+))?")
_PRINT_VALIDATORS = (
    "import torch; [print('Validator', *v, sep=',') for v in torch.cuda.tunable.get_validators()]"
)
_IMPORT_LIMIT_S = 300
# PyTorch's default for hipBLASLt. Some releases before 2.8 give only the smaller.
_WORKSPACE_BYTES, _OLD_WORKSPACE_BYTES = 76 * MIB, 32 * MIB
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


def _split(signature: str) -> tuple[tuple[str, str], str]:
    """Returns the key in a line of an untuned file, and what follows it, with its comma."""
    op, _, rest = signature.partition("\n")[0].partition(",")
    params, comma, tail = rest.partition(",")
    return (op, params), comma + tail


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
    beyond_workspace = "would leave PyTorch's output unwritten, with no error"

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

    def read_log(self, items: Sequence[Item], log: Iterable[str]) -> LogReading:
        lookups: Counter[tuple[str, str, bool]] = Counter()
        logged = False
        for line in log:
            if found := (hit := _HIT.search(line)) or _MISS.search(line):
                logged = True
                if found[1]:
                    lookups[found[1], found[2], bool(hit)] += 1
        line_of = {item.key: item.line for item in reversed(items)}
        reading = LogReading(used := set[int](), [])
        for (op, params, is_hit), calls in lookups.items():
            # With tuning on, a hit may be on what the process has just found itself.
            if is_covered := is_hit and (op, params) in line_of:
                used.add(line_of[op, params])
            with suppress(InputError):
                if problem := read_signature(op, params, "")[0]:
                    entry = Entry(problem, Timing(), calls, signatures=(f"{op},{params}",))
                    reading.calls.append(LoggedCalls(entry, is_covered))
        return reading if logged else LogReading(None, [])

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

    def prepare(self, origin: Origin, like: Loaded | None, workspace_bytes: int | None) -> None:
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
        self._own_workspace_bytes = _WORKSPACE_BYTES if release >= (2, 8) else _OLD_WORKSPACE_BYTES
        given_bytes = self._own_workspace_bytes if workspace_bytes is None else workspace_bytes
        self.workspace_bytes = given_bytes - 1  # the need must be below it

    def keys(self, entry: Entry) -> list[tuple[str, str]]:
        """Prefers the signatures that PyTorch wrote, since reading may have normalised them."""
        written = [_split(each)[0] for each in entry.signatures]
        fitting = [key for key in written if ("_ld_" in key[1]) == self._has_lds]
        return list(dict.fromkeys(fitting)) or [self.key(entry.problem)]

    def key(self, problem: Problem) -> tuple[str, str]:
        trans = problem.trans_a + problem.trans_b
        if not {*problem.types, problem.bias_type or problem.a_type} <= _NAMES.keys():
            raise CannotHold("TunableOp has no names for its types")
        if lacking := [each for each in problem.features if each != "block scales"]:
            raise CannotHold(f"TunableOp's signatures cannot say {' or '.join(lacking)}")
        if set(problem.blocks.values()) - {MX}:
            raise CannotHold("PyTorch has no scales for blocks of 128 on ROCm")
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
            assert isinstance(each.key, tuple)
            op, params = each.key
            tails = (tail for key, tail in map(_split, each.entry.signatures) if key == each.key)
            trans = f"{op[-2:]}_" if each.library == HIPBLASLT and not self._has_lds else ""
            name = f"Gemm_{each.library.title()}_{trans}{each.solution_index}"
            lines.append(f"{op},{params},{name},{each.time_us / 1e3:.6g}{max(tails, default='')}")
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
        need = max(
            (each.workspace_bytes for each in choices if each.library == HIPBLASLT), default=0
        )
        if need >= self._own_workspace_bytes:
            notes.append(
                f"Some rows need up to {format_bytes(need)} of workspace, which PyTorch does not "
                "give unasked. Without it they leave the output unwritten, and so silently wrong."
            )
            # Earlier releases may count in bytes, and in later ones the first outranks the second.
            names = ("CUBLASLT_WORKSPACE_SIZE", "HIPBLASLT_WORKSPACE_SIZE")
            variables |= dict.fromkeys(
                names if self._release >= (2, 6) else (), str(need // 1024 + 1024)
            )
        return ExportOutput(files, variables, notes)
