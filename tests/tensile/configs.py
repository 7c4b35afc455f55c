"""Small configs and logic files, and a way to run the commands that an export prints."""

import subprocess

import yaml

from sweep.tensile.checkout import CLASSIC, LITE
from sweep.tensile.logic import logic_text, new_header
from sweep.tensile.yaml_data import dump_yaml, load_yaml

SIZES = [(40, 24, 64), (48, 16, 32), (20, 12, 96)]
MAPPINGS = list(range(1, 9))
F32 = {"OperationType": "GEMM", "DataType": "s", "TransposeA": False, "TransposeB": False}
F32 |= {"Batched": True}


def write_config(path, forks, sizes=SIZES, problem_type=F32, **final):
    exact = [{"Exact": [m, n, 1, k]} for m, n, k in sizes]
    step = {
        "ForkParameters": [{name: values} for name, values in forks.items()],
        "BenchmarkFinalParameters": [{"ProblemSizes": exact}, *({k: v} for k, v in final.items())],
    }
    usual = {"MaxWorkspaceSize": 2**20, "DataInitTypeAlpha": 1, "DataInitTypeBeta": 0}
    path.write_text(
        dump_yaml({"GlobalParameters": usual, "BenchmarkProblems": [[problem_type, step]]})
    )
    return path


def logic_data(lite=False, mappings=(30, 31), sizes=((8, 8, 8), (9, 9, 9)), **conditions):
    """The list form of f32 NN logic, with a row for each solution."""
    kind = {"OperationType": "GEMM", "DataType": 0, "DestDataType": 0, "ComputeDataType": 0}
    kind |= {"TransposeA": False, "TransposeB": False, "Batched": True, "NumIndicesC": 3}
    kind |= {"IndexAssignmentsA": [0, 3, 2], "IndexAssignmentsB": [3, 1, 2]}
    kind |= {"UseBias": 0} if lite else {}
    header = new_header(LITE if lite else CLASSIC, "4.33.0", "gfx942", kind)
    if conditions:
        header = header._replace(architecture={"Architecture": "gfx942", **conditions})
    solutions = [
        {"DepthU": 16, "WorkGroupMapping": each, "ProblemType": kind}
        | {"SolutionNameMin": f"Cijk_Ailk_Bljk_SB_MT64x64x16_WGM{each}"}
        for each in mappings
    ]
    rows = {(m, n, 1, k): at for at, (m, n, k) in enumerate(sizes)}
    return load_yaml(logic_text(header, solutions, rows), "made up").data


def write_logic(folder, data, name=None):
    folder.mkdir(parents=True, exist_ok=True)
    (path := folder / (name or f"{data[1]}_Cijk_Ailk_Bljk_SB.yaml")).write_text(dump_yaml(data))
    return path


def solutions_by_size(path):
    logic = yaml.load(path.read_text(), yaml.CSafeLoader)
    return {(m, n, k): logic[5][position] for (m, n, _, k, *_), (position, _) in logic[7]}


def run_commands(said, folder):
    """Pastes an export's commands into a shell. Returns the variable that they set."""
    commands = said[said.index("\n# ") :]
    script = f"set -e\n{commands}\nenv -0 | grep -z _TENSILE_LIBPATH={folder} >variable"
    done = subprocess.run(["bash", "-c", script], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, commands + done.stdout[-2000:] + done.stderr[-2000:]
    return dict([(folder / "variable").read_text().rstrip("\0").split("=", 1)])
