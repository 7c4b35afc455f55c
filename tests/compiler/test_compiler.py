"""The compilers' processes and the cache."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path

import psutil
import pytest

from sweep.compiler.cache import cache_folder
from sweep.compiler.code import CompileFailed
from sweep.compiler.compiler import Compiler
from sweep.compiler.toolchains import Toolchain, find_clang, find_toolchain
from sweep.core.errors import SweepError, Unsupported
from sweep.kernels import offline
from sweep.kernels.compiling import require_fit
from sweep.kernels.launch import LaunchPlan, Step
from sweep.kernels.targets import target_for
from sweep.runtimes.gpu import kernel_source
from tests.support.command import environment, wait_for

# It takes clang's place. The source says what it does, and its parent is the compiler's process.
SCRIPT = """#!/bin/sh
case $(cat sweep.hip) in
  crash) echo 'LLVM ERROR: cannot select' >/proc/$PPID/fd/2; kill -SEGV $PPID ;;
  hang) echo $$ >"$0.hanging"; exec sleep 600 ;;
  refuse) printf 'warning: hm\\nsweep.hip:1: error: no such type\\n1 error\\n' >&2; exit 1 ;;
  *) echo "$(cat sweep.hip) $PPID $(nice)" >sweep.hsaco ;;
esac
"""
SPILLER = """
KERNEL(1024) spills(float* values, int n) {
  float kept[200];
  _Pragma("unroll") for (int i = 0; i < 200; ++i) kept[i] = values[i * n + thread_id()];
  for (int j = 0; j < n; ++j) {
    _Pragma("unroll") for (int i = 0; i < 200; ++i) kept[i] = kept[i] * kept[(i + 1) % 200] + j;
  }
  _Pragma("unroll") for (int i = 0; i < 200; ++i) values[i * n + thread_id()] = kept[i];
}
KERNEL(64) shares(float* values, int n) {
  SHARED float staged[256];
  staged[thread_id()] = values[thread_id()];
  barrier();
  values[thread_id()] = staged[n];
}
"""


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("SWEEP_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def fake(tmp_path):
    (program := tmp_path / "cc").write_text(SCRIPT)
    program.chmod(0o700)
    return Toolchain("clang", "1", "gfx942", (), str(program))


def hanging_process(fake):
    note = Path(f"{fake.program}.hanging")
    return int(wait_for(lambda: note.exists() and note.read_text(), "the compiler to hang"))


def has_ended(pid):
    with suppress(psutil.NoSuchProcess):
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    return True


def test_one_niced_process_serves_until_a_source_crashes_it(fake):
    with closing(Compiler(fake, niceness=3)) as compiler:
        a, refused, b, crashed, c = map(compiler.compile, ["a", "refuse", "b", "crash", "c"])
    assert refused.failure == "clang failed for gfx942: sweep.hip:1: error: no such type"
    assert "it crashed (Segmentation fault): LLVM ERROR: cannot select" in crashed.failure
    sources, processes, nicenesses = zip(*(each.code.split() for each in (a, b, c)), strict=True)
    assert sources == (b"a", b"b", b"c")
    assert processes[0] == processes[1] != processes[2]
    assert set(map(int, nicenesses)) == {min(os.nice(0) + 3, 19)}


def test_a_compiler_that_hangs_is_ended_and_costs_one_source(fake):
    with closing(Compiler(fake)) as compiler:
        compiler.compile("so that its process has started")
        compiler.deadline_s = 1
        assert "did not finish within 1 s" in compiler.compile("hang").failure
        wait_for(lambda: has_ended(hanging_process(fake)), "the end of the compiler")
        compiler.deadline_s = 100
        assert compiler.compile("next").code.startswith(b"next")


def test_a_compiler_does_not_outlive_a_parent_that_is_killed(fake):
    script = "from sweep.compiler.compiler import Compiler, Toolchain\n"
    script += f"Compiler({fake!r}).compile('hang')"
    with subprocess.Popen([sys.executable, "-c", script], env=environment()) as parent:
        try:
            compiler = hanging_process(fake)
        finally:
            parent.kill()
    wait_for(lambda: has_ended(compiler), "the end of the compiler")


def test_the_cache_serves_only_the_same_source_options_target_and_compiler(fake):
    def is_cached(source="a", **changes):
        with closing(Compiler(fake._replace(**changes))) as compiler:
            return compiler.compile(source).compile_s is None

    assert [is_cached(), is_cached()] == [False, True]
    others = {"source": "b", "options": ("-O1",), "target": "gfx950", "version": "2"}
    assert not any(is_cached(**{name: value}) for name, value in others.items())
    assert [is_cached("refuse"), is_cached("refuse")] == [False, False]


@pytest.mark.parametrize("damage", [lambda data: data[:-3], lambda data: data[:-3] + b"abc"])
def test_a_damaged_entry_is_compiled_again(fake, cache, damage):
    with closing(Compiler(fake)) as compiler:
        code = compiler.compile("a").code
        (entry,) = (path for path in cache.rglob("*") if path.is_file())
        entry.write_bytes(damage(entry.read_bytes()))
        again, mended = compiler.compile("a"), compiler.compile("a")
    assert again.compile_s and mended.compile_s is None and mended.code == code


def test_a_cache_that_cannot_be_written_is_done_without(fake, cache):
    cache.write_text("a file, where a folder should be")
    with closing(Compiler(fake)) as compiler:
        assert compiler.compile("a").code.startswith(b"a ")


def test_threads_get_their_own_answers(fake):
    sources = ["a", "b", "crash", "a", "c", "d", "a", "e"]
    with closing(Compiler(fake)) as compiler, ThreadPoolExecutor(3) as threads:
        codes = list(threads.map(compiler.compile, sources))
    assert ["crash" if c.failure else c.code.split()[0].decode() for c in codes] == sources


def test_the_cache_lies_where_xdg_says(monkeypatch):
    monkeypatch.delenv("SWEEP_CACHE")
    monkeypatch.setenv("XDG_CACHE_HOME", "/xdg")
    assert cache_folder() == Path("/xdg/gemm-sweep")
    monkeypatch.delenv("XDG_CACHE_HOME")
    monkeypatch.setenv("HOME", "/home/ada")
    assert cache_folder() == Path("/home/ada/.cache/gemm-sweep")


def real_toolchain(arch):
    with suppress(SweepError):
        return find_toolchain(arch)
    pytest.skip(f"there is no compiler for {arch}")


@pytest.mark.parametrize("arch", ["gfx942", "sm_90"])
def test_what_spills_or_overflows_lds_is_refused(arch):
    with closing(Compiler(real_toolchain(arch))) as compiler:
        fresh, compiled = (compiler.compile(kernel_source() + SPILLER) for _ in range(2))
        refused = compiler.compile("no_such_type value;")
    assert compiled.code.startswith(b"\x7fELF") and compiled.resources == fresh.resources
    assert compiled.resources["shares"][1:] == (1024, 0, 0)
    target = target_for(arch)

    def fit(compiled, function, dynamic_lds_bytes=0):
        step = Step(function, 1, 64, dynamic_lds_bytes)
        require_fit(compiled, LaunchPlan((step,), None, 0, {}), target)

    fit(compiled, "shares", target.lds_bytes - 1024)
    with pytest.raises(Unsupported, match=f"needs {target.lds_bytes + 1:,} bytes of LDS"):
        fit(compiled, "shares", target.lds_bytes - 1023)
    with pytest.raises(Unsupported, match=r"spills [\d,]+ bytes per thread beyond its (64|128) "):
        fit(compiled, "spills")
    with pytest.raises(CompileFailed, match=rf"failed for {arch}: .*no_such_type"):
        fit(refused, "shares")


def test_clang_replaces_a_compiler_that_cannot_do_the_target(fake, monkeypatch):
    if not (clang := find_clang("gfx950")):
        pytest.skip("no clang on PATH knows gfx950")
    Path(fake.program).write_text("#!/bin/sh\nkill -SEGV $PPID\n")
    monkeypatch.setattr(offline, "find_toolchain", lambda target: fake)
    assert offline.working_toolchain("gfx950") == clang
    with pytest.raises(SweepError, match=r"it crashed .* install a later release"):
        offline.working_toolchain("gfx999")
