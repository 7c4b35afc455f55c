"""aiter's own kernel lists, wrappers, lookups and code generators judge our calls and tables."""

import logging
import os
import re
import subprocess
import sys

import numpy as np
import pytest

from sweep.exporters.aiter.rows import read_rows
from sweep.exporters.check import check_file
from sweep.exporters.formats import export_run
from sweep.readers import read_files
from sweep.servers.aiter_catalog import Catalog, kernel_and_split, splits_of
from sweep.servers.aiter_tables import (
    ASSEMBLY,
    BLOCK_SCALE,
    TABLES,
    problem_of,
    rounded_tokens,
    table_for,
)
from sweep.store.stored import StoredRun
from tests.servers.real import aiter_host
from tests.standin import aiter_kernels
from tests.standin.child import on_standin
from tests.support import aiter as support
from tests.support.engine import LEAN, sweep_context_into, workload_of


@pytest.mark.parametrize(("name", "dtype"), support.KINDS)
@on_standin(arch="gfx950")
def test_every_listed_kernel_and_the_applications_call_take_our_arguments(name, dtype):
    aiter_host.start()
    verdicts = support.verdicts(support.problem_of(name, dtype))
    assert len(verdicts) > 10 and set(verdicts.values()) == {("ok",)}, set(verdicts.values())


@on_standin(arch="gfx950")
def test_the_stand_in_kernels_undo_aiters_shuffles():
    import torch

    aiter_host.start()
    from aiter.ops.shuffle import shuffle_scale, shuffle_weight

    values = torch.randint(256, (256, 64), dtype=torch.uint8)
    assert np.array_equal(aiter_kernels.unshuffled(shuffle_weight(values).numpy()), values)
    assert np.array_equal(aiter_kernels.unshuffled_scales(shuffle_scale(values).numpy()), values)


@on_standin(arch="gfx950")
def test_rounding_and_splits_are_aiters():
    aiter_host.start()
    from aiter.ops.gemm_op_a8w8 import compute_gemm_SplitK, get_padded_m

    for m in [*range(1, 1100), *range(1100, 40000, 61)]:
        for n in 4096, 4097:
            assert rounded_tokens(m, n) == (get_padded_m(m, n, 1, 0), get_padded_m(m, n, 1, 1))
    for kernel in Catalog().kernels(BLOCK_SCALE, "gfx950").values():
        for sizes in (1, 128, 128), (16, 128, 512), (16, 256, 7168), (300, 128, 7168):
            splits = splits_of(BLOCK_SCALE, kernel, problem_of(BLOCK_SCALE, *sizes), "gfx950", 4)
            assert splits == list(range(compute_gemm_SplitK(*sizes, *kernel.tile) + 1))


def miss_log_to_lookup(folder, names):
    """aiter logs its misses, and later runs the winners for those shapes."""
    aiter, context = aiter_host.start(), support.aiter_context()
    arch, tables = context.runtime.device.arch, [support.TABLES[name] for name in names]

    def call_as_application(problem):
        with support.opened(problem) as runner:
            runner.check(["aiter:default"])
            assert not runner.failures
        return aiter_kernels.launched[0]

    aiter.logger.addHandler(handler := logging.FileHandler(log := folder / "server.log"))
    for table in tables:
        for tokens in 3, 16:
            call_as_application(problem_of(table, tokens, 256, 256))
    problems = list(read_files([log]).entries)
    assert len(problems) == 2 * len(tables)
    sweep_context_into(folder / "run", context, workload_of(*problems, timing=LEAN))
    export_run(str(folder / "run"), "aiter", folder / "out")

    for table in tables:
        os.environ[table.variable] = str(folder / "out" / table.file_name)
    aiter.core.AITER_CONFIG.get_config_file.cache_clear()
    for module in aiter.ops.gemm_op_a8w8, aiter.ops.gemm_op_a4w4:
        for each in vars(module).values():
            if getattr(each, "__name__", "").startswith(("get_CKGEMM", "get_GEMM")):
                each.cache_clear()
                vars(each).pop("gemm_dict", None)
    handler.stream.truncate(0)
    handler.stream.seek(0)
    results = StoredRun(str(folder / "run")).outcomes[context.runtime.device.model]
    for problem in problems:
        winner = kernel_and_split(results[problem.id].winner.removeprefix("aiter:"))
        name, split = call_as_application(problem)
        # An empty name is a kernel that aiter has compiled in, which its generator is asked about.
        assert (name or winner[0], split) == winner
    for table in tables:
        checked = check_file(str(folder / "out" / table.file_name), str(log))
        assert (checked.faults, checked.notes, checked.coverage.share) == ([], [], 1)
        generated = re.sub(r'[\s\\"{}]', "", _generated_lookups(table, folder))
        for problem in (each for each in problems if table_for(each) is table):
            name, _ = kernel_and_split(results[problem.id].winner.removeprefix("aiter:"))
            key = f"{arch},4,{problem.n},256,256" if table.is_typed else name
            assert name.startswith("_ZN") or f"{key},{name}<" in generated


def _generated_lookups(table, folder):
    """Returns the lookups that aiter would compile for the table, on the stand-in's device."""
    scripts = {
        (aiter_host.SITE / "csrc" / listed.path).with_name(
            "gen_instances_cktile.py" if "blockscale_cktile" in listed.path else "gen_instances.py"
        )
        for backend, listed in table.lists.items()
        if backend != ASSEMBLY
    }
    text = ""
    for number, script in enumerate(scripts):
        (work := folder / f"{table.name}-{number}").mkdir()
        options = "--working_path", work, "--tune_file", os.environ[table.variable]
        subprocess.run([sys.executable, script, *options], check=True)
        text += "".join(each.read_text() for each in work.glob("*lookup*.h"))
    return text


@on_standin(arch="gfx942", revision="its own process")
def test_aiter_runs_our_winners_on_gfx942(tmp_path):
    miss_log_to_lookup(tmp_path, ["a8w8_blockscale"])


@on_standin(arch="gfx950", revision="its own process")
def test_aiter_runs_our_winners_on_gfx950(tmp_path):
    miss_log_to_lookup(tmp_path, list(support.TABLES))


@pytest.mark.parametrize("table", TABLES, ids=lambda each: each.name)
def test_the_shipped_tables_check_clean_and_are_inputs(table):
    for path in (paths := Catalog().table_files(table)):
        assert [fault for fault in check_file(str(path)).faults if fault.kind != "empty"] == []
        if read_rows(table, path):
            assert {table_for(each) for each in read_files([path]).entries} == {table}
    assert paths
