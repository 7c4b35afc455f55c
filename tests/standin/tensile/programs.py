"""The stand-in Tensile's three programs. A checkout gets a copy of this file, as Tensile.py.

A fork's `WorkGroupMapping` decides its speed. Its `Fault` has the generator `crash`, `hang`, or
`wait` for the file $STANDIN_TENSILE_GATE, or has its kernel be `wrong` or `abort`. An odd `DepthU`
is rejected. Each run is logged in $STANDIN_TENSILE_LOG.
"""

import argparse
import json
import os
import sys
import time
from contextlib import suppress
from pathlib import Path

import msgpack
import yaml

from .Common import validParameters

IS_LITE = Path(__file__).with_name("Activation.py").exists()
NUMBERS, DTYPES = {"S": 0, "H": 4, "B": 7}, {0: "f32", 4: "f16", 7: "bf16"}


def derived(stated):
    data = NUMBERS[stated["DataType"].upper()]
    found = {
        "OperationType": "GEMM",
        "DataType": data,
        "DestDataType": data,
        "ComputeDataType": 0,
        "TransposeA": bool(stated.get("TransposeA")),
        "TransposeB": bool(stated.get("TransposeB", True)),
        "Batched": stated["Batched"],
        "NumIndicesC": 3,
    }
    found["IndexAssignmentsA"] = [3, 0, 2] if found["TransposeA"] else [0, 3, 2]
    found["IndexAssignmentsB"] = [1, 3, 2] if found["TransposeB"] else [3, 1, 2]
    return found | ({"UseBias": stated.get("UseBias", 0)} if IS_LITE else {})


def type_name(kind):
    a, b = ("".join("ijkl"[each] for each in kind[f"IndexAssignments{side}"]) for side in "AB")
    letters = {0: "SB", 4: "HHS_BH", 7: "BBS_BH"}[kind["DataType"]]
    return f"Cijk_A{a}_B{b}_{letters}" + ("_Bias" if kind.get("UseBias") else "")


def name_of(solution):
    fault = f"_{solution['Fault']}" if solution.get("Fault") in ("wrong", "abort") else ""
    tile = f"MT64x64x{solution['DepthU']}_WGM{solution['WorkGroupMapping']}"
    return f"{type_name(solution['ProblemType'])}_{tile}{fault}"


def write_library(folder, main_file, solutions, rows):
    folder.mkdir(parents=True)
    listed, lines = [], []
    for index, each in enumerate(solutions):
        kind, name = each["ProblemType"], name_of(each)
        listed.append({"index": index, "name": name} | ({"kernelName": name} if IS_LITE else {}))
        trans = "".join("NT"[kind[f"Transpose{side}"]] for side in "AB")
        types = " ".join([DTYPES[kind["DataType"]]] * 3)
        lines.append(f"solution {index} {name} {each['WorkGroupMapping']} {trans} {types}\n")
    lines += [f"row {index} {' '.join(map(str, size))}\n" for size, index in rows]
    (folder / main_file).write_bytes(msgpack.packb({"solutions": listed}))
    (folder / "kernels.co").write_text("".join(lines))


def log(program, solutions):
    if path := os.environ.get("STANDIN_TENSILE_LOG"):
        with Path(path).open("a") as stream:
            print(json.dumps([program, os.getpid(), solutions]), file=stream)


def require_valid(fork):
    for name, value in fork.items():
        if name not in (*validParameters, "ProblemSizes"):
            sys.exit(f"Tensile::FATAL: Invalid parameter name: {name}")
        if validParameters.get(name, -1) != -1 and value not in validParameters[name]:
            sys.exit(
                f"Tensile::FATAL: Invalid parameter value: {name} = {value}\nValid are others."
            )


def may_pass_gate():
    """The first process to ask may go on. All others wait until the gate's file exists."""
    gate, pid = Path(os.environ["STANDIN_TENSILE_GATE"]), str(os.getpid())
    with suppress(FileExistsError):
        gate.with_suffix(".first").symlink_to(pid)
    return gate.exists() or gate.with_suffix(".first").readlink().name == pid


def generate():
    parser = argparse.ArgumentParser()
    parser.add_argument("config", type=Path)
    parser.add_argument("output", type=Path)
    parser.add_argument("--prebuilt-client", required=True)
    options = parser.parse_args()
    ((stated, step),) = yaml.safe_load(options.config.read_text())["BenchmarkProblems"]
    (forks,), kind = step["ForkParameters"][0]["Groups"], derived(stated)
    log("Tensile", forks)
    solutions = {}
    for fork in forks:
        require_valid(fork)
        fault = fork.get("Fault")
        if fault == "crash" or os.environ.get("STANDIN_TENSILE_BROKEN"):
            raise AssertionError("out of registers")
        while fault == "hang" or (fault == "wait" and not may_pass_gate()):
            time.sleep(0.1)
        solution = {"DepthU": 16, "WorkGroupMapping": 8} | fork | {"ProblemType": kind}
        if solution["DepthU"] % 2 == 0:
            solution |= {"SolutionNameMin": name_of(solution)} if IS_LITE else {}
            solutions.setdefault(name_of(solution), solution)
    if not solutions:
        sys.exit("Tensile::FATAL: Your parameters resulted in 0 valid solutions.")
    folder = options.output / "1_BenchmarkProblems" / f"{type_name(kind)}_00"
    (folder / "Data").mkdir(parents=True)
    items = [{"MinimumRequiredVersion": "4.33.0"}, {"ProblemSizes": []}, *solutions.values()]
    (folder / "Data/00_Final.yaml").write_text(yaml.safe_dump(items))
    if not IS_LITE:
        library = folder / "00_Final/source/library"
        write_library(library, "TensileLibrary.dat", list(solutions.values()), [])


def create_library():
    parser = argparse.ArgumentParser()
    for name in "--code-object-version", "--library-format", "--architecture", "--jobs":
        parser.add_argument(name, required=name != "--jobs")
    for name in "logic", "output", "language":
        parser.add_argument(name, type=Path)
    options = parser.parse_args()
    solutions, rows, places = [], [], {}
    for path in sorted(options.logic.rglob("*.yaml")):
        logic = yaml.safe_load(path.read_text())
        assert all(each["ProblemType"] == logic[4] for each in logic[5]), path
        rows += [(size, len(solutions) + position) for size, (position, _) in logic[7]]
        places |= {len(solutions) + at: [str(path), at] for at in range(len(logic[5]))}
        solutions += logic[5]
    log("TensileCreateLibrary", solutions)
    main_file = f"TensileLibrary_lazy_{options.architecture}.dat"
    write_library(options.output / "library", main_file, solutions, rows)
    if IS_LITE:
        Path("MatchTable.yaml").write_text(yaml.safe_dump(places))


def merge():
    parser = argparse.ArgumentParser()
    parser.add_argument("--force_merge")
    for name in "shipped", "new", "output":
        parser.add_argument(name, type=Path)
    options = parser.parse_args()
    for path in options.new.glob("*.yaml"):
        if (partner := options.shipped / path.name).exists():  # the others are ignored
            old, new = (yaml.safe_load(each.read_text()) for each in (partner, path))
            assert old[4] == new[4], "the problem types differ"
            rows = {tuple(size): at for size, (at, _) in old[7]}
            rows |= {tuple(size): len(old[5]) + at for size, (at, _) in new[7]}
            old[5], old[7] = old[5] + new[5], [[list(s), [at, 0.0]] for s, at in rows.items()]
            (options.output / path.name).write_text(yaml.safe_dump(old))
