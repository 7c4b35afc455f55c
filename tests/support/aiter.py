"""Problems of each of aiter's tables, and an installation of the stand-in for aiter."""

import shutil
from contextlib import closing

from sweep.core.options import Settings
from sweep.providers.loading import load_providers
from sweep.servers import aiter_tables as tables
from sweep.worker.context import DeviceContext
from sweep.worker.runner import ProblemRunner
from tests.standin.child import hip_runtime
from tests.support.command import ROOT
from tests.support.engine import LEAN

# Each is a table's name and a type. The sizes leave part of a block of scales, and of a tile.
KINDS = [(each.name, "f8") for each in tables.TABLES] + [("a8w8", "i8"), ("a8w8_bpreshuffle", "i8")]
TABLES = {each.name: each for each in tables.TABLES}
PREFIXES = {
    "a8w8": {"ck": "a8w8_rowwise"},
    "a8w8_bpreshuffle": {
        "ck": "a8w8_bpreshuffle",
        "cktile": "a8w8_bpreshuffle_cktile",
        "asm": "_ZN5aiterI8gemm_bf16",
    },
    "a8w8_blockscale": {"ck": "a8w8_blockscale_1x128x128", "cktile": "a8w8_blockscale_cktile"},
    "a8w8_blockscale_bpreshuffle": {
        "ck": "a8w8_blockscale_bpreshuffle",
        "cktile": "a8w8_blockscale_cktile",
        "asm": "_ZN5aiterfp8gemm_bf16_blockscale",
    },
    "a4w4_blockscale": {"ck": "a4w4_blockscale", "asm": "_ZN5aiterf4gemm_bf16"},
}
VARIANTS = "one", "two", "wrong", "refusing"
SHIPPED_ROW = "gfx942,304,8,64,128,ck,1,0,9.5,a8w8_blockscale_1x128x128_two,0.1,0.2,0.0"


def problem_of(name, dtype="f8", tokens=5):
    return tables.problem_of(TABLES[name], tokens, 128 if "shuffle" in name else 144, 384, dtype)


def miss_line(name, tokens, features=128, depth=256):
    return (
        f"[aiter] shape is M:{tokens}, N:{features}, K:{depth}, not found tuned config in "
        f"/opt/aiter/configs/{TABLES[name].file_name}, will use default config!\n"
    )


def install(folder, variants=VARIANTS):
    """Puts the stand-in in a folder for PYTHONPATH, laid out as aiter's wheel is."""
    shutil.copytree(ROOT / "tests/standin/aiter_site", folder, dirs_exist_ok=True)
    files = {}
    for table in tables.TABLES:
        for backend, listed in table.lists.items():
            names = [f"{PREFIXES[table.name][backend]}_{each}" for each in variants]
            if backend == "asm":
                rows = ["tile_m,tile_n,splitK,bpreshuffle,knl_name"]
                rows += [f"32,128,1,1,{name}" for name in names]
                for arch in "gfx942", "gfx950":
                    files[f"aiter_meta/hsa/{arch}/{listed.path}"] = "\n".join(rows)
                continue
            files[f"aiter_meta/csrc/{listed.path}"] = (
                "from types import SimpleNamespace as Kernel\n"
                f"{listed.variable} = {{id: Kernel(name=name, MPerBLOCK=32, NPerBLOCK=128, "
                f"KPerBLOCK=128) for id, name in enumerate({names})}}\n"
            )
        files[f"aiter/configs/{table.file_name}"] = ",".join(table.columns) + "\n"
    shipped = f"{','.join(tables.BLOCK_SCALE.columns)}\n{SHIPPED_ROW}\n"
    files["aiter/configs/model_configs/a8w8_blockscale_tuned_gemm_some_model.csv"] = shipped
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder


def aiter_context():
    return DeviceContext(hip_runtime(), load_providers(["aiter"], hip_runtime()), Settings())


def opened(problem):
    return closing(ProblemRunner(aiter_context(), problem, LEAN))


def verdicts(problem):
    """Returns the status of each of aiter's solutions, by name."""
    with opened(problem) as runner:
        runner.check_thoroughly(keys := list(runner.candidates.listed))
        return {key[6:]: tuple(runner.failures.get(key, ["ok"])) for key in keys}
