"""Finding commands in scripts and logs."""

import pytest

from sweep.core.errors import InputError
from sweep.core.problem import Problem

COMMAND = "rocblas-bench -f gemm -m 256 -n 384 -k 512"
PROBLEM = Problem.create(256, 384, 512)
HIPBLASLT_LINE = (
    "hipblaslt-bench --api_method c -m 96 -n 24 -k 48 --lda 48 --ldb 48 --ldc 96 --ldd 96 "
    "--alpha 1.000000 --beta 0.000000 --transA T --transB N --batch_count 1 --a_type bf16_r "
    "--b_type bf16_r --c_type bf16_r --d_type bf16_r --compute_type f32_r --activation_type relu"
)
LOGGED = Problem.create(96, 24, 48, "bf16", trans_a="T", activation="relu")
ROCBLAS_LINE = (
    "./rocblas-bench -f gemm_strided_batched -r f64_r --transposeA N --transposeB T -m 96 -n 24 "
    "-k 48 --alpha 1 --lda 96 --stride_a 0 --ldb 24 --stride_b 0 --beta 1 --ldc 96 "
    "--stride_c 2304 --batch_count 8"
)


def calls(workload):
    return {problem: entry.calls for problem, entry in workload.entries.items()}


@pytest.mark.parametrize(
    "script",
    [
        f"HIP_VISIBLE_DEVICES=0 /opt/rocm/bin/{COMMAND}",
        f"{COMMAND} 2>&1 | tee -a $LOG",
        f"{COMMAND}>out.txt",
        f"{COMMAND} # -k 7",
        f"{COMMAND} &",
        f"time ({COMMAND})",
        f"echo start; {COMMAND}",
        f"`{COMMAND}`",
        f"We ran ``./{COMMAND}``, with `-i 5` later.",
        f"```sh\n$ {COMMAND}```",
        f"time=`{COMMAND} | tail -1`",
        f"#{COMMAND} --beta 1\n{COMMAND}",
        f"cd build # {COMMAND} --beta 1\n{COMMAND}",
        f"{COMMAND} #./{COMMAND} --beta 1",
        f"echo {COMMAND}\n{COMMAND}",
        f"make rocblas-bench -j 8\n{COMMAND}",
        COMMAND.replace(" -", " \\\n  -"),
        COMMAND.replace(" -k", " \\\n  -k") + " \\\n# --beta 1",
        COMMAND.replace(" ", "\t"),
        COMMAND.replace("-bench", "-bench.exe"),
        '"$ROCM/bin/rocblas-bench" -f "gemm" -m \'256\' -n 384 -k 512',
        COMMAND.replace("rocblas-bench", "bench=./rocblas-bench\n${bench}"),
        COMMAND.replace("rocblas-bench", 'export B="${1:-rocblas-bench}"\n"$B"'),
        f"[12:00:01] worker #3: {COMMAND}",
        f" 50%|#####     | 5/10 [00:01<00:01]{COMMAND}",
        f"\x1b[32m{COMMAND}\x1b[0m",
        f"layers: 32\n{COMMAND}\n--verbose is on\npython -m pytest -k fast",
    ],
)
def test_one_command_is_found(read, script):
    workload = read(script + "\n")
    assert calls(workload) == {PROBLEM: 1}
    assert workload.skipped.lines() == []


@pytest.mark.parametrize("between", ["\n", "; ", " && ", " ", " ./", "\nloss 0.3\n[1] "])
def test_repeats_count_as_calls(read, between):
    workload = read(between.join([COMMAND] * 3))
    assert (calls(workload), workload.listed) == ({PROBLEM: 3}, 3)


def test_stray_bytes_in_a_log_do_no_harm(read):
    assert calls(read(b"\xff\x00\x9c\n" + COMMAND.encode())) == {PROBLEM: 1}


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        ("rocblas-bench -f axpy -n 5 --incx 1", "axpy is not a GEMM"),
        ("rocblas-bench -f gemmt -n 5 -k 5", "gemmt is not a GEMM"),
        ("hipblaslt-bench --help", "it only prints help"),
        ("rocblas-bench --yaml sizes.yaml", "it takes its problems from a --yaml file"),
        ("hipblaslt-bench -m 0 -n 2 -k 3", "a size of 0"),
        ("hipblaslt-bench -m $m -n 2 -k 3", "it uses shell variables"),
        ("hipblaslt-bench -m `expr 1` -n 2 -k 3", "it uses shell variables"),
        ("hipblaslt-bench $ARGUMENTS", "it uses shell variables"),
        ("hipblaslt-bench -m '1 -n 2 -k 3", "it has an unclosed quote"),
        ("$UNSET -m 1 -n 2 -k 3", "it has a GEMM's options, but no bench program"),
        ("my-tool --lda 48 --transA T --transB N", "it has a GEMM's options, but no bench program"),
    ],
)
def test_what_is_left_out_has_a_place_a_reason_and_a_count(read, line, reason):
    workload = read(f"{COMMAND}\n{line}\n{line}\n")
    [skipped] = workload.skipped.as_dicts()
    assert (calls(workload), skipped["place"], skipped["count"]) == ({PROBLEM: 1}, "in:2", 2)
    assert skipped["reason"].startswith(reason)


def test_a_file_of_another_programs_commands_says_so(read):
    assert read("./my-bench -m 8 -n 8 -k 8\n").skipped.lines() == [
        "in:1: it has a GEMM's options, but no bench program's name before them"
    ]


@pytest.mark.parametrize("rest", ["\n  --beta 1\n", " \\\n# --alpha 2 \\\n  --beta 1\n"])
def test_options_that_lost_their_command_are_not_dropped(refusal, rest):
    assert refusal(f"\n{COMMAND}{rest}") == (
        "in:2: this command seems wrapped onto the line below; "
        "join the two, or end each line but the last with a backslash"
    )


@pytest.mark.parametrize("line", [HIPBLASLT_LINE, ROCBLAS_LINE], ids=["hipblaslt", "rocblas"])
def test_a_log_cut_anywhere_adds_no_false_problem(read, line):
    [whole] = read(line).entries
    first_option = line.index(" -") + 3
    for length in range(1, len(line)):
        workload = read(f"{line}\n{line[:length]}")
        assert calls(workload) == {whole: 1}, line[:length]
        if length > first_option:
            assert [each["place"] for each in workload.skipped.as_dicts()] == ["in:2"]


def test_a_cut_last_line_is_explained(read):
    assert read(f"{HIPBLASLT_LINE}\n{HIPBLASLT_LINE[:43]}").skipped.lines() == [
        "in:2: the file ends in the middle of this command; if it is whole, end the line"
    ]


@pytest.mark.parametrize("intruder", ["\n", "Killed\n", "step 7\n", ""])
def test_a_line_broken_off_within_a_log_is_left_out(read, intruder):
    workload = read(f"{HIPBLASLT_LINE[:43]}{intruder}{HIPBLASLT_LINE}\n")
    assert calls(workload) == {LOGGED: 1}
    assert workload.skipped.lines() == [
        "in:1: this logged command breaks off; if it is whole, add --compute_type"
    ]


@pytest.mark.parametrize(
    ("first", "last"),
    [
        (f"{HIPBLASLT_LINE} --bias_vector", HIPBLASLT_LINE),
        (HIPBLASLT_LINE, "hipblaslt-bench -m 1 -n 2 -k 3"),
        (f"{ROCBLAS_LINE} --beta 2 -i 100", ROCBLAS_LINE),
        (ROCBLAS_LINE, COMMAND),
        (f"{COMMAND} --ldc 300", COMMAND),
    ],
)
def test_a_whole_last_line_needs_no_line_end(read, first, last):
    assert list(calls(read(f"{first}\n{last}")).values()) == [1, 1]


@pytest.mark.parametrize("good", [f"{ROCBLAS_LINE}\n", f"{COMMAND}\n" * 20], ids=["logged", "long"])
def test_a_bad_line_does_not_sink_a_log(read, good):
    workload = read(ROCBLAS_LINE.replace("f64_r", "f65_r") + "\n" + good)
    assert workload.listed == good.count("\n")
    [line] = workload.skipped.lines()
    assert line.startswith("in:1: -r is 'f65_r'")


def test_a_bad_line_in_a_short_script_is_an_error(refusal):
    assert refusal(f"{COMMAND}\n{COMMAND} -r f65_r\n").startswith("in:2: -r is 'f65_r'")


def test_a_log_with_no_good_line_is_an_error(refusal):
    assert refusal(f"{HIPBLASLT_LINE} -r f65_r\n" * 30).startswith("in:1: -r is 'f65_r'")


@pytest.mark.parametrize(
    ("option", "remedy"),
    [
        ("--new 1", "correct or remove it"),
        ("--transposeA T", "did you mean --transA?"),
        ("--lda=200", "write --lda 200"),
    ],
)
def test_an_unknown_option_costs_only_its_line(read, option, remedy):
    workload = read(f"hipblaslt-bench -m 1 -n 2 -k 3 {option}\n{COMMAND}\n")
    assert calls(workload) == {PROBLEM: 1}
    assert workload.skipped.lines() == [
        f"in:1: {option.split()[0]!r} is not an option of hipblaslt-bench; {remedy}"
    ]


TYPED = "hipblaslt-bench -r bf16_r -m 640 -n 48 --transA T --scaleAlpha_vector -i 50 -k 3840"


@pytest.mark.parametrize("strip", [str, str.strip], ids=["exact", "stripped"])
@pytest.mark.parametrize("line", [TYPED, HIPBLASLT_LINE, ROCBLAS_LINE])
def test_a_command_wrapped_anywhere_is_never_another_problem(read, line, strip):
    whole = set(read(f"{line}\n").entries)
    once = [[line[:at], line[at:]] for at in range(1, len(line))]
    often = [[line[at : at + w] for at in range(0, len(line), w)] for w in range(30, len(line))]
    for pieces in once + often:
        try:
            found = set(read("\n".join(map(strip, pieces)) + "\n").entries)
        except InputError as error:
            assert error.place == "in:1", pieces
        else:
            assert found <= whole, pieces


def test_a_wrapped_command_is_named_as_such(read, refusal):
    wrapped = "hipblaslt-bench -m 64 -n 48 -k 38\n40 --batch_count 4\n"
    assert refusal(wrapped).startswith("in:1: this command seems wrapped")
    workload = read(f"{HIPBLASLT_LINE}\n{wrapped}")
    assert calls(workload) == {LOGGED: 1}
    assert workload.skipped.lines()[0].startswith("in:2: this command seems wrapped")


@pytest.mark.parametrize("last", ["", " --initialization hpl", " -v 1", " --flags 0"])
@pytest.mark.parametrize(
    "below",
    ["done", "fi", "sleep 1", "python -m pytest", "tail -n 5 log", "python x.py --device 0", "---"],
)
def test_the_next_line_of_a_script_is_not_taken_for_the_rest_of_a_command(read, last, below):
    assert calls(read(f"{COMMAND}{last}\n{below}\n")) == {PROBLEM: 1}


def test_a_number_below_a_logged_command_that_recurs_is_other_output(read):
    assert list(calls(read(f"{ROCBLAS_LINE}\n17\n{ROCBLAS_LINE}\n")).values()) == [2]


@pytest.mark.parametrize(
    "options",
    [
        "-m {} -n 2 -k 3 --lda 99 --batch_count {}",
        "-m {} -n 2 -k 3 --sizem {}",
        "--sizem {} -n 2 -k 3 -m {}",
        "--batch_count {} --batch {} --stride_a 9876543210",
        "--grouped_gemm -m {} -n {}",
    ],
)
def test_commands_that_differ_in_numbers_read_as_each_does_alone(problems, options):
    lines = [f"hipblaslt-bench {options.format(*pair)}\n" for pair in [(5, 5), (6, 5), (7, 8)]]
    assert set(problems("".join(lines))) == {each for line in lines for each in problems(line)}


def test_many_kinds_of_damage_are_all_counted_in_few_lines(read):
    damaged = "".join(f"{HIPBLASLT_LINE} step{number}\n" for number in range(50))
    skipped = read(f"{HIPBLASLT_LINE}\n{damaged}").skipped.as_dicts()
    assert (len(skipped), sum(each["count"] for each in skipped)) == (21, 50)


@pytest.mark.parametrize("line", [HIPBLASLT_LINE, ROCBLAS_LINE], ids=["hipblaslt", "rocblas"])
def test_a_cut_within_a_log_adds_no_false_problem(read, line):
    [whole] = read(line).entries
    for length in range(line.index(" -m"), line.rindex(" --")):
        if "--compute_type" not in line[:length]:
            workload = read(f"{line}\n{line[:length]}\n{line}\n")
            assert calls(workload) == {whole: 2}, line[:length]
            assert [each["place"] for each in workload.skipped.as_dicts()] == ["in:2"]


def test_a_rocblas_command_marks_its_problem(read):
    entries = read(f"{COMMAND}\n{HIPBLASLT_LINE}\n").entries.values()
    assert [entry.from_rocblas for entry in entries] == [True, False]


def test_calls_that_are_logged_in_both_forms_count_once(read):
    sizes = "M: 256, N: 384, K: 512, transA: N, transB: N"
    lt_command = "hipblaslt-bench -m 256 -n 384 -k 512 -r f32_r\n"
    rows = (
        f"- {{ rocblas_function: rocblas_sgemm, {sizes}, call_count: 2 }}\n"
        f"- {{ function: matmul, {sizes}, a_type: f32_r, b_type: f32_r, c_type: f32_r, "
        "d_type: f32_r, compute_type: c_f32_r, call_count: 3 }\n"
    )
    for commands in (f"{COMMAND}\n" * 2 + lt_command * 3, f"{COMMAND}\n" * 2, lt_command * 3):
        workload = read(commands + rows)
        assert calls(workload) == {PROBLEM: 5}
        assert "counted once" in workload.notes.lines()[-1]
