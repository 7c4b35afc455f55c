"""`sweep check` on files that are spoilt in the ways that their consumers pass over in silence."""

import json

import pytest

from sweep.core.errors import InputError
from sweep.exporters import check
from sweep.exporters.installed import Installed
from sweep.readers import read_files
from tests.export.made_up import VALIDATORS
from tests.support.command import shared
from tests.support.replayed import sweep_here

HEADER = "transA,transB,batch_count,m,n,k,a_type,b_type,c_type,compute_type,solution_index\n"
HIPBLASLT = f"""Git Version: fa9cdd18
{HEADER}T,N,1,4096,64,1024,bf16_r,bf16_r,bf16_r,f32_r,7
{HEADER}T,N,1,4096,32,1024,bf16_r,bf16_r,bf16_r,f32_r,9
"""
ROCBLAS = """transA,transB,M,N,batch_count,K,alpha,beta,lda,ldb,ldc,input_type,output_type,\
compute_type,solution_index
T,N,4096,64,1,1024,1,0,1024,1024,4096,f16_r,f16_r,f32_r,7
T,N,4096,32,1,1024,1,0,1024,1024,4096,f16_r,f16_r,f32_r,9
"""
TUNABLEOP = f"""{VALIDATORS}\
GemmTunableOp_Half_TN,tn_4096_64_1024_ld_1024_1024_4096,Gemm_Hipblaslt_7,0.08
GemmTunableOp_Half_TN,tn_4096_32_1024_ld_1024_1024_4096,Gemm_Rocblas_-19,0.04
"""
AITER = """gfx,cu_num,M,N,K,bias,dtype,outdtype,scaleAB,bpreshuffle,libtype,solidx
gfx942,304,64,4096,1024,False,torch.bfloat16,torch.bfloat16,False,False,hipblaslt,7
gfx942,304,32,4096,1024,False,torch.bfloat16,torch.bfloat16,False,False,hipblaslt,9
"""
FILES = {"hipblaslt": HIPBLASLT, "rocblas": ROCBLAS, "tunableop": TUNABLEOP, "aiter": AITER}
FIRST_ROW = "T,N,1,4096,64,1024,bf16_r,bf16_r,bf16_r,f32_r,7\n"


@pytest.fixture(autouse=True)
def without_a_gpu(monkeypatch):
    monkeypatch.setattr(check, "ask_installed", lambda *_: Installed({}, {}, ["there is no GPU"]))


@pytest.fixture
def faults(tmp_path):
    def faults(text, log=None):
        (tmp_path / "file").write_bytes(text.encode())
        (tmp_path / "log").write_text(log or "")
        found = check.check_file(str(tmp_path / "file"), log and str(tmp_path / "log"))
        return [(fault.kind, *fault.lines) for fault in found.faults]

    return faults


@pytest.mark.parametrize("form", FILES)
def test_a_sound_file_passes_and_what_was_not_checked_is_said(tmp_path, form):
    (path := tmp_path / "file").write_text(FILES[form])
    found = json.loads(sweep_here("check", path, "--json").stdout)
    assert (found["format"], found["entries"], found["faults"]) == (form, 2, [])
    assert "stale indexes: 2 of 2, since there is no GPU" in found["notes"][0]


@pytest.mark.parametrize(
    ("form", "old", "new", "expected"),
    [
        ("hipblaslt", "Git Version: fa9cdd18\n", "", [("stamp", 1)]),
        ("hipblaslt", "cdd18", "cdd18 ", [("stamp", 1)]),
        ("hipblaslt", "\n", "\r\n", [("line_ending", 1), ("dropped", 3, 5)]),
        ("hipblaslt", FIRST_ROW, f"{FIRST_ROW}Git Version: 0ther\n", [("stamp", 4)]),
        ("hipblaslt", FIRST_ROW + HEADER, FIRST_ROW, [("dropped", 4)]),
        ("hipblaslt", "batch_count,m", "m,batch_count", [("dropped", 3, 5)]),
        ("hipblaslt", "f32_r,7", "c_f32_r,7", [("dropped", 3)]),
        ("hipblaslt", "f32_r,7", "f32_r,0", [("dropped", 3)]),
        ("hipblaslt", "f32_r,9", "f32_r", [("dropped", 5)]),
        ("hipblaslt", "T,N,1,4096,64", "T,n,1,4096,64", [("dropped", 3)]),
        ("hipblaslt", ",32,", ",64,", [("collision", 3, 5)]),
        ("rocblas", "\n", "\r\n", []),
        ("rocblas", "f32_r,7", "f32_r,-17", [("dropped", 2)]),
        ("rocblas", "f32_r,7", "f32_r,7,0.5", [("dropped", 2)]),
        ("rocblas", "f16_r,f16_r,f32_r,9", "f8_r,f16_r,f32_r,9", [("dropped", 3)]),
        ("rocblas", "64,1,1024,1,0,", "64,1,1024,1,0.5,", [("dropped", 2)]),
        ("rocblas", "32,1,1024,1,0,", "64,1,1024,3,0,", [("collision", 2, 3)]),
        ("rocblas", "32,1,1024,1,0,", "64,1,1024,1,1,", []),
        ("tunableop", "\n", "\r\n", [("line_ending", 1, 2, 3, 4, 5)]),
        ("tunableop", "Validator,PT", "\ufeffValidator,PT", [("encoding", 1)]),
        ("tunableop", "Validator,HIP_VERSION,702\n", "", [("stamp", 1)]),
        ("tunableop", "2.9.1", "2.9.1+rocm7.2", [("stamp", 1)]),
        ("tunableop", ",Gemm_Hipblaslt_7,0.08", "", [("dropped", 6)]),
        ("tunableop", "Gemm_Hipblaslt_7", "hipblaslt_7", [("dropped", 6)]),
        ("tunableop", "tn_4096_64", "nn_4096_64", [("dropped", 6)]),
        ("tunableop", "64_1024_ld_1024_1024_4096", "64_1024", [("dropped", 6)]),
        ("tunableop", "_32_", "_64_", [("collision", 6, 7)]),
        ("aiter", "\n", "\r\n", []),
        ("aiter", "gfx,", "\ufeffgfx,", []),
        ("aiter", "cu_num", "CUs", [("header", 1)]),
        ("aiter", "64,4096,1024,False,torch.", "64,4096,1024,False,", [("dropped", 2)]),
        ("aiter", "hipblaslt,9", "cublaslt,9", [("dropped", 3)]),
        ("aiter", "304,32,", "304,64,", [("collision", 2, 3)]),
        ("aiter", "304,32,", "80,64,", []),
    ],
)
def test_each_consumers_own_rules_apply(faults, form, old, new, expected):
    assert old in FILES[form]
    assert faults(FILES[form].replace(old, new)) == expected


@pytest.mark.parametrize("form", FILES)
@pytest.mark.parametrize(
    ("old", "new", "kind", "cause"),
    [
        ("\n", "\r", "line_ending", "carriage return (CR)"),
        (",", ";", "separator", "semicolons"),
        (",", "\t", "separator", "tabs"),
    ],
)
def test_a_wrong_separator_is_the_one_fault(tmp_path, form, old, new, kind, cause):
    (path := tmp_path / "file").write_bytes(FILES[form].replace(old, new).encode())
    found = check.check_file(str(path))
    [fault] = found.faults
    assert (found.format, found.entries, fault.kind) == (form, 2, kind)
    assert cause in fault.message


@pytest.mark.parametrize("form", FILES)
def test_a_stray_carriage_return_is_no_crash(faults, form):
    assert faults(FILES[form].replace("4096", "40\r96", 1))


@pytest.mark.parametrize("form", FILES)
def test_utf_16_is_named(tmp_path, form):
    (path := tmp_path / "file").write_text(FILES[form], encoding="utf-16")
    with pytest.raises(InputError, match="is encoded as UTF-16"):
        check.check_file(str(path))


def test_a_file_without_entries_is_a_fault(faults):
    assert faults("Git Version: fa9cdd18\n") == [("empty", 1)]


TENSILE_LOG = """Override found for problem:
Contraction_l_Alik_Bljk_Cijk_Dijk
A: 3-tensor<Half>( sizes(1024, 4096, 1), strides(1, 1024, 1), offset(0))
B: 3-tensor<Half>( sizes(1024, 64, 1), strides(1, 1024, 1), offset(0))
C: 3-tensor<Half>( sizes(4096, 64, 1), strides(1, 4096, 1), offset(0))
D: 3-tensor<Half>( sizes(4096, 64, 1), strides(1, 4096, 1), offset(0))

Using solution: Cijk_Alik_Bljk
"""
LAUNCH = "hipblaslt-bench -m 4096 -n {} -k 1024 --transA T -r bf16_r --solution_index {}\n"


@pytest.mark.parametrize(
    ("form", "log", "unused_line"),
    [
        ("hipblaslt", "[Info] Find solution with index: 7\n", 5),
        # The second problem ran, but with the first one's solution.
        ("hipblaslt", LAUNCH.format(64, 7) + LAUNCH.format(32, 7) + LAUNCH.format(16, 9), 5),
        ("rocblas", TENSILE_LOG, 3),
        (
            "tunableop",
            "ResultEntry found for GemmTunableOp_Half_TN,tn_4096_64_1024_ld_1024_1024_4096\n",
            7,
        ),
        (
            "aiter",
            "[aiter] shape is M:60, N:4096, K:1024 dtype='torch.bfloat16' otype='torch.bfloat16' "
            "bias=False, scaleAB=False, bpreshuffle=False found padded_M: 64, N:4096, K:1024 "
            "is tuned on cu_num = 304 in tuned.csv\n",
            3,
        ),
    ],
)
def test_a_log_shows_which_entries_did_not_take_effect(faults, form, log, unused_line):
    assert faults(FILES[form], f"loading weights\n{log}") == [("unused", unused_line)]


def test_a_log_that_never_mentions_the_file_gives_the_recipe_and_a_status(tmp_path):
    (path := tmp_path / "file").write_text(TUNABLEOP)
    (log := tmp_path / "log").write_text("loading weights\n")
    said = sweep_here("check", path, "--log", log, status=1).stdout
    assert f"{path}:6,7: unused:" in said
    assert "PYTORCH_TUNABLEOP_VERBOSE=3" in said


def test_what_is_no_deployed_file_is_refused(faults, tmp_path):
    with pytest.raises(InputError, match="is not a hipBLASLt or rocBLAS override file"):
        faults("M,N,K\n1,2,3\n")
    assert "check the path" in sweep_here("check", tmp_path / "absent", status=2).stderr


@pytest.mark.parametrize(
    ("build", "entries", "collisions"), [("a", 12, []), ("b", 20, [[7, 9], [13, 15]])]
)
def test_real_override_files(build, entries, collisions):
    found = check.check_file(str(shared(f"measured/hipblaslt_override_mi355x_build_{build}.txt")))
    assert found.entries == entries
    assert [fault[:2] for fault in found.faults] == [("collision", each) for each in collisions]


@pytest.mark.parametrize(
    ("build", "types", "is_dropped"),
    [
        ("1200-fa9cdd18", "f8_fnuz_r,f8_fnuz_r,bf16_r,f32_r", True),
        ("1200-fa9cdd18", "f32_r,f32_r,f32_r,xf32_r", True),
        ("1200-fa9cdd18", "f8_r,f8_r,bf16_r,f32_r", False),
        ("100100-fa9cdd18", "f8_r,f8_r,bf16_r,f32_r", True),
        ("100100-fa9cdd18", "f8_fnuz_r,f8_fnuz_r,bf16_r,f32_r", False),
    ],
)
def test_a_type_that_the_installed_release_does_not_read_is_a_fault(
    faults, monkeypatch, build, types, is_dropped
):
    installed = Installed({"hipblaslt": build, "arch": "gfx942"}, {}, [])
    monkeypatch.setattr(check, "ask_installed", lambda *_: installed)
    text = HIPBLASLT.replace("bf16_r,bf16_r,bf16_r,f32_r,7", f"{types},7")
    assert faults(text) == ([("dropped", 3)] if is_dropped else [])


AITER_ASKED = (
    "[aiter] shape is M:{}, N:4096, K:1024 dtype='torch.bfloat16' otype='torch.bfloat16' "
    "bias=False, scaleAB=False, bpreshuffle=False"
)
SIGNATURE = "GemmTunableOp_Half_TN,tn_4096_{}_1024_ld_1024_1024_4096\n"
ROCBLAS_CALL = (
    "rocblas-bench -f gemm_ex --transposeA T -m 4096 -n {} -k 1024 --lda 1024 --ldb 1024 "
    "--a_type f16_r --b_type f16_r --c_type f16_r --d_type f16_r --compute_type f32_r\n"
)
# By format: the lines of a call that takes the first row, and of one that takes none.
HIT_AND_MISS = {
    "hipblaslt": (LAUNCH.format(64, 7), LAUNCH.format(8, 1)),
    "rocblas": (ROCBLAS_CALL.format(64) + TENSILE_LOG, ROCBLAS_CALL.format(8)),
    "tunableop": (
        f"ResultEntry found for {SIGNATURE.format(64)}",
        f"missing params_signature, returning null ResultEntry for {SIGNATURE.format(8)}",
    ),
    "aiter": (
        f"{AITER_ASKED.format(64)} found padded_M: 64, N:4096, K:1024 is tuned on cu_num = 304\n",
        f"{AITER_ASKED.format(8)}, not found tuned config in tuned.csv\n",
    ),
}


@pytest.mark.parametrize("form", FILES)
def test_coverage_counts_calls_and_what_is_missed_is_the_next_runs_input(tmp_path, form):
    (hit, miss), missed = HIT_AND_MISS[form], tmp_path / "missed.yaml"
    first_row_only = FILES[form].splitlines(True)[: -2 if form == "hipblaslt" else -1]
    (path := tmp_path / "file").write_text("".join(first_row_only))
    (log := tmp_path / "log").write_text(hit + 3 * miss)
    command = "check", path, "--log", log
    coverage = json.loads(sweep_here(*command, "--json").stdout)["coverage"]
    (uncovered,) = coverage.pop("uncovered")
    assert coverage == {"calls": 4, "calls_covered": 1, "problems": 2, "problems_covered": 1}
    assert "serves 1 of 4 logged calls" in sweep_here(*command, "--min-coverage", "25%").stdout
    said = sweep_here(*command, "--min-coverage", "26%", "--uncovered", missed, status=1).stdout
    assert f"{uncovered['problem']}: 3 calls" in said
    (entry,) = read_files([str(missed)]).entries.values()
    assert (entry.problem.id, entry.problem.n, entry.calls) == (uncovered["problem_id"], 8, 3)
    assert entry.from_rocblas == (form == "rocblas")


def test_a_log_without_calls_does_not_pass_min_coverage(tmp_path):
    (path := tmp_path / "file").write_text(HIPBLASLT)
    (log := tmp_path / "log").write_text("".join(f"Find solution with index: {i}\n" for i in "79"))
    assert "Not checked: coverage" in sweep_here("check", path, "--log", log).stdout
    said = sweep_here("check", path, "--log", log, "--min-coverage", "1%", status=1).stdout
    assert "the coverage is unknown" in said
    assert "needs --log" in sweep_here("check", path, "--min-coverage", "1%", status=2).stderr
