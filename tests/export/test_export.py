"""Which winners an export takes, what it writes for them, and what it says of the others."""

import csv
from dataclasses import replace

import pytest

from sweep.core.errors import InputError
from sweep.core.problem import Problem
from sweep.core.trials import ProblemResult
from sweep.core.units import MIB
from sweep.exporters.base import ExportOptions
from sweep.exporters.formats import FORMATS, load_file
from tests.export.made_up import BUILDS, MODEL, VALIDATORS, MadeUpRun, device, linear, won


@pytest.fixture
def export(tmp_path):
    """Returns what was said, and the file's text or None."""

    def export(run, form="hipblaslt", validators=VALIDATORS, **options):
        if form == "tunableop" and validators:
            (like := tmp_path / "like.csv").write_text(validators)
            options["like"] = load_file(str(like))[1]
        run = MadeUpRun(run) if isinstance(run, dict) else run
        lines, written = FORMATS[form].export(
            run, tmp_path / "out/tuned.csv", ExportOptions(**options)
        )
        files = sorted(tmp_path.glob("out/*"))
        assert written == bool(files)
        return "\n".join(lines), files[0].read_bytes().decode() if files else None

    return export


def indexes(override):
    """Returns the solution indexes of a hipBLASLt file, in order."""
    return [int(line.split(",")[34]) for line in override.splitlines()[2::2]]


def race(winner, *libraries):
    return replace(winner, libraries=libraries)


@pytest.mark.parametrize(
    ("result", "reason"),
    [
        (won(7, 1.0), "no solution beat the default beyond noise"),
        (won(7, 1.005), "its gain is under --min-gain, 1%"),
        (won(7, validated=False), "its solution was not validated"),
        (replace(won(7), speedup=None, default_time_us=None), "hipBLASLt has no usable default"),
        (won(0), "hipBLASLt takes no index below 1"),
        (won(7, library="kernel"), "its winner is kernel's"),
        (ProblemResult(reason="all were wrong"), "it has no winner: all were wrong"),
        (None, "the run has not finished it"),
    ],
)
def test_a_problem_without_an_entry_is_explained(export, result, reason):
    said, text = export({linear(n=32): result, linear(): won(9)})
    assert indexes(text) == [9]
    first, second, *_ = said.splitlines()
    assert first.startswith(f"Left out, since {reason}")
    assert second == "  4096x32x1024 TN bf16"


def test_min_gain_can_leave_nothing_to_write(export):
    results = {linear(n=32): won(7, 1.04), linear(): won(9, 1.06)}
    said, text = export(results, min_gain=0.1)
    assert text is None
    assert "Nothing is left to deploy" in said
    assert indexes(export(results, min_gain=0.05)[1]) == [9]


@pytest.mark.parametrize(
    ("form", "sibling"),
    [
        ("hipblaslt", {"beta": 1}),
        ("hipblaslt", {"compute_type": "f16"}),
        ("tunableop", {"beta": 1}),
    ],
)
def test_a_shared_key_gets_no_row_until_its_problems_have_been_checked(export, form, sibling):
    said, text = export({linear(dtype="f16"): won(1), linear(dtype="f16", **sibling): won(3)}, form)
    assert text is None
    assert "run the sweep's command again" in said


def test_the_printed_gain_is_that_of_the_rows_over_all_calls(export):
    results = {linear(): won(7, 2.0), linear(n=32): won(8, 4.0, validated=False)}
    said, _ = export(MadeUpRun(results, calls={linear(n=32): 3}))
    assert "workload (4 calls) takes 350.00 us instead of 400.00 us: 1.143x" in said
    assert "Keep the file on a local disk" in said


@pytest.mark.parametrize("failure", ["wrong", "crashed"])
def test_the_winner_replaces_a_faulty_default_without_a_gain(export, failure):
    result = replace(won(7), speedup=None, default_time_us=None, default_failure=failure)
    said, text = export({linear(): result})
    assert indexes(text) == [7]
    assert said.splitlines()[0].endswith("so their rows replace a faulty default:")


@pytest.mark.parametrize(
    ("release", "need_mib", "is_written"),
    [("2.9.1", 75, True), ("2.9.1", 76, False), ("2.7.0", 31, True), ("2.7.0", 32, False)],
)
def test_a_tunableop_row_fits_pytorchs_own_workspace(export, release, need_mib, is_written):
    results = {linear(): won(7, need_bytes=need_mib * MIB)}
    said, text = export(results, "tunableop", VALIDATORS.replace("2.9.1", release))
    assert bool(text) == is_written
    assert ("would leave PyTorch's output unwritten" in said) != is_written
    assert "WORKSPACE_SIZE" not in said


def test_a_larger_workspace_is_asked_for_and_comes_with_its_variables(export):
    said, text = export({linear(): won(7, need_bytes=100 * MIB)}, "tunableop", workspace_mib=128)
    assert "Gemm_Hipblaslt_7" in text and "silently wrong" in said
    assert said.splitlines()[-2:] == [
        f"export {name}BLASLT_WORKSPACE_SIZE=103424" for name in ("CU", "HIP")
    ]


@pytest.mark.parametrize(("build", "is_taken"), [("100100-", True), ("100500-", False)])
def test_a_build_without_a_revision_gets_an_empty_stamp_where_that_is_read(export, build, is_taken):
    run = MadeUpRun({linear(): won(7)}, devices={MODEL: device(builds={"hipblaslt": build})})
    if is_taken:
        assert export(run)[1].startswith("Git Version: \n")
    else:
        with pytest.raises(InputError, match="has no git revision"):
            export(run)


def test_a_replaced_file_is_kept_beside_the_new_one(export, tmp_path):
    texts = [export({linear(): won(index)})[1] for index in (7, 8)]
    said, _ = export({linear(): won(9)})
    assert f"the old one is {tmp_path}/out/tuned.csv.bak2" in said
    assert [each.read_text() for each in sorted(tmp_path.glob("out/*.bak*"))] == texts
    assert "Replaced" not in export({linear(): won(9)})[0]


def test_each_file_format_gets_its_own_librarys_best_over_that_librarys_default(export):
    # hipBLASLt's default is the fastest of all, and still rocBLAS's callers gain.
    lt, rocblas = won(5, 1.0, default_us=50.0), won(-52, 1.25, "rocblas")
    results = {linear(): race(lt, lt, rocblas)}
    assert export(results, "hipblaslt")[1] is None
    said, text = export(results, "rocblas")
    assert text.splitlines()[1:] == ["T,N,4096,64,1,1024,1,0,1024,1024,4096,bf16_r,bf16_r,f32_r,42"]
    assert "rocBLAS cannot load these winners of hipblaslt" in said


def test_a_generated_winner_gives_way_to_the_librarys_best(export):
    winner = replace(won(None, 2.0, "kernel"), default="hipblaslt:default")
    assert indexes(export({linear(): race(winner, won(9))})[1]) == [9]


def test_tunableops_baseline_is_the_library_that_logged_the_call(export):
    lt, rocblas = won(5, 1.0, default_us=50.0), won(-52, 1.25, "rocblas")
    results = {linear(): race(lt, lt, rocblas)}
    assert export(results, "tunableop")[1] is None
    said, text = export(MadeUpRun(results, from_rocblas=[linear()]), "tunableop")
    assert text.endswith(",Gemm_Hipblaslt_5,0.05\n")
    assert "1 gain over rocBLAS's default" in said


@pytest.mark.parametrize(
    ("build", "index", "outcome"),
    [
        ("5.2.0.x", -11, 1),
        ("4.2.0.x", 621, 621),
        ("5.2.0.x", 621, "rocBLAS hands it to hipBLASLt"),
        ("5.2.0.x", -9, "rocBLAS's own kernel"),
    ],
)
def test_rocblas_rows_hold_tensiles_index(export, build, index, outcome):
    devices = {MODEL: device(builds={"rocblas": build})}
    run = MadeUpRun({linear(): won(index, library="rocblas")}, devices=devices)
    said, text = export(run, "rocblas")
    if isinstance(outcome, int):
        assert text.endswith(f",f32_r,{outcome}\n")
    else:
        assert text is None
        assert outcome in said


def test_rocblas_rows_follow_how_it_looks_them_up(export):
    single = Problem.create(30, 12, 64, "f32", beta=0.5)
    batched = Problem.create(8, 16, 32, "f16", batch=4)
    results = {single: won(-20, library="rocblas"), batched: won(-30, library="rocblas")}
    assert {line for line in export(results, "rocblas")[1].split() if "transA" not in line} == {
        "N,N,30,12,1,64,1,2,30,64,30,f32_r,f32_r,f32_r,10",
        "N,N,30,12,1,64,1,2,30,64,30,0,0,0,f32_r,f32_r,f32_r,10",
        "N,N,8,16,4,32,1,0,8,32,8,256,512,128,f16_r,f16_r,f32_r,20",
    }


@pytest.mark.parametrize(
    ("form", "problem", "reason"),
    [
        ("hipblaslt", linear(dtype="f32_c"), "no names for its types"),
        ("hipblaslt", linear(sparse="a"), "no sparse problems"),
        ("rocblas", linear(dtype="f8"), "no names for its types"),
        ("tunableop", linear(d_type="f32", c_type="f32"), "one type for all operands"),
        ("tunableop", linear(activation="relu"), "only with a bias"),
        ("tunableop", linear(batch=2, bias_type="bf16"), "no batched product with a bias"),
        ("aiter", Problem.create(4096, 64, 1024, "bf16"), "only linear layers"),
        ("aiter", linear(m=128, n=1), "a kernel of its own"),
    ],
)
def test_what_a_format_cannot_hold_is_explained(export, form, problem, reason):
    result = won(-52, library="rocblas") if form == "rocblas" else won(7)
    said, text = export({problem: result}, form)
    assert text is None
    assert reason in said


@pytest.mark.parametrize(("dtype", "spelled"), [("f8", "f8_fnuz_r"), ("bf8", "bf8_fnuz_r")])
def test_fp8_is_written_in_the_devices_flavour(export, dtype, spelled):
    assert f",{spelled},{spelled}," in export({linear(dtype=dtype): won(7)})[1]


def test_aiters_rows_are_row_major_and_no_problem_of_the_run_is_rounded_onto_one(export):
    said, text = export({linear(): won(7), linear(n=60): won(8, 1.0)}, "aiter")
    row, rounded = csv.DictReader(text.splitlines())
    names = "gfx", "cu_num", "M", "N", "K", "dtype", "libtype", "solidx"
    assert " ".join(map(row.get, names)) == "gfx942 304 64 4096 1024 torch.bfloat16 hipblaslt 7"
    assert (rounded["M"], rounded["libtype"]) == ("60", "torch")
    assert "aiter's own default is written for 1 problem" in said


def test_tunableop_has_a_file_for_each_gpu_and_ends_with_its_variables(export, tmp_path):
    said, _ = export({linear(): won(7)}, "tunableop")
    assert {each.name for each in tmp_path.glob("out/*")} == {f"tuned{n}.csv" for n in range(8)}
    assert said.splitlines()[-3:] == [
        "export PYTORCH_TUNABLEOP_ENABLED=1",
        "export PYTORCH_TUNABLEOP_TUNING=0",
        f"export PYTORCH_TUNABLEOP_FILENAME={tmp_path}/out/tuned%d.csv",
    ]


def test_tunableop_is_written_in_the_targets_generation(export):
    older = VALIDATORS.replace("2.9.1", "2.6.0")
    assert export({linear(): won(7)}, "tunableop", older)[1] == (
        f"{older}GemmTunableOp_BFloat16_TN,tn_4096_64_1024,Gemm_Hipblaslt_TN_7,0.08\n"
    )


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("100401-standin", "100401-newer", r"like.csv:3: the target has hipBLASLt newer"),
        ("gfx942", "gfx950", r"like.csv:5: the target has architecture gfx950"),
        ("2.9.1", "2.9.1+rocm7.2", "PT_VERSION is '2.9.1"),
        ("PT_VERSION", "OTHER", "this file has no PT_VERSION"),
    ],
)
def test_a_target_that_would_refuse_the_file_gets_none(export, tmp_path, old, new, message):
    with pytest.raises(InputError, match=message):
        export({linear(): won(7)}, "tunableop", VALIDATORS.replace(old, new))
    assert not (tmp_path / "out").exists()


def test_without_like_the_validators_are_this_machines_pytorchs(export, tmp_path, monkeypatch):
    def with_torch(source):
        (tmp_path / "torch.py").write_text(source)
        return export({linear(): won(7)}, "tunableop", validators=None)

    def answering(validators):
        pairs = [tuple(line.split(",")[1:]) for line in validators.split()]
        return f"print('a banner')\nclass cuda:\n class tunable: get_validators = lambda: {pairs}"

    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    with pytest.raises(InputError, match=r"no PyTorch for ROCm answers here; .* > like.csv"):
        with_torch("raise ImportError")
    with pytest.raises(InputError, match="this machine's PyTorch: the target has hipBLASLt own"):
        with_torch(answering(VALIDATORS.replace("-standin", "-own")))
    assert with_torch(answering(VALIDATORS))[1].startswith(f"{VALIDATORS}GemmTunableOp_")


@pytest.mark.parametrize("form", ["hipblaslt", "rocblas", "tunableop", "aiter"])
@pytest.mark.parametrize("runtime", ["cpu", "cuda"])
def test_only_amd_results_go_into_an_amd_file(export, form, runtime):
    with pytest.raises(InputError, match="mean nothing to an AMD library"):
        export(MadeUpRun({linear(): won(7)}, devices={MODEL: device(runtime)}), form)


def test_a_run_of_two_models_needs_one_named(export):
    devices = {MODEL: device(), "AMD Instinct MI325X": device(builds=BUILDS)}
    run = MadeUpRun({linear(): won(7)}, devices=devices)
    with pytest.raises(InputError, match=r"--model.*MI300X.*MI325X"):
        export(run)
    assert export(run, model="mi325")[1] is None
    assert indexes(export(run, model="mi300")[1]) == [7]
