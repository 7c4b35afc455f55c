"""Time and peak memory of `sweep plan` on long logs: python -m benchmarks.readers"""

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.tables import print_table

WEIGHTS = [(6144, 4096), (4096, 4096), (28672, 4096), (4096, 14336), (128256, 4096)]
NOISE_SHARE = 0.1
COMMAND = (
    "hipblaslt-bench --api_method c -m {m} -n {n} -k {k} --lda {k} --ldb {k} --ldc {m} --ldd {m}  "
    "--stride_a 0 --stride_b 0 --stride_c 0 --stride_d 0  --alpha 1.000000 --beta 0.000000 "
    "--transA T --transB N --batch_count 1  --a_type bf16_r --b_type bf16_r --c_type bf16_r "
    "--d_type bf16_r --scale_type f32_r --bias_type f32_r   --compute_type f32_r "
    "--algo_method index --solution_index 1207 --activation_type none"
)
ROW = (
    "- {{ function: matmul, M: {m}, N: {n}, K: {k}, lda: {k}, ldb: {k}, ldc: {m}, ldd: {m}, "
    "stride_a: 0, stride_b: 0, stride_c: 0, stride_d: 0, alpha: 1.000000, beta: 0.000000, "
    "transA: T, transB: N, batch_count: 1, scaleA: 0, scaleB: 0, scaleAlpha_vector: false, "
    "gradient: false, use_e: false, bias_vector: false, bias_source: d, a_type: bf16_r, "
    "b_type: bf16_r, c_type: bf16_r, d_type: bf16_r, scale_type: f32_r, bias_type: f32_r, "
    "compute_type: c_f32_r, activation_type: none, call_count: {calls} }}"
)
TRACE = (
    "[{time_s:.0f}][HIPBLASLT][{rank}][Trace][rocblaslt_matmul] A=0x7f{calls} "
    "Adesc=[type=R_16BF rows={k} cols={m} ld={k}] B=0x7e00 "
    "Bdesc=[type=R_16BF rows={k} cols={n} ld={k}] C=0x7d00 "
    "Cdesc=[type=R_16BF rows={m} cols={n} ld={m}] D=0x7d00 "
    "Ddesc=[type=R_16BF rows={m} cols={n} ld={m}] computeDesc=[computeType=COMPUTE_32F "
    "scaleType=R_32F transA=OP_T transB=OP_N epilogue=EPILOGUE_DEFAULT biasPointer=0x0] "
    "workSpace=0x7c00 workSpaceSizeInBytes=134217728 alpha=1 beta=0 stream=0"
)
LOGS = {
    "commands": COMMAND,
    "commands after a time": "[rank {rank}] {time_s:.6f} " + COMMAND,
    "profile rows": ROW,  # as when many processes' logs are joined
    "hipBLASLt's trace": TRACE,
}
NOISE = [
    "INFO step {number}: 412.7 tokens/s, running 31 requests, KV-cache usage 12.4%",
    "{{'loss': 0.{number}, 'learning_rate': 1e-05}}",
    "./rocblas-bench -f axpy -r f32_r -n 4096 --alpha 0.{number} --incx 1 --incy 1",
]


def write_log(path, form, lines, distinct):
    """A server's five weight shapes, each met with many token counts. Returns the GEMM lines."""
    draw, gemms = random.Random(0), 0
    with path.open("w") as log:
        for number in range(lines):
            if draw.random() < NOISE_SHARE:
                print(draw.choice(NOISE).format(number=number), file=log)
                continue
            (m, k), n = draw.choice(WEIGHTS), draw.randint(1, distinct // len(WEIGHTS))
            varying = {"calls": draw.randint(1, 999), "rank": number % 8, "time_s": number / 997}
            print(form.format(m=m, n=n, k=k, **varying), file=log)
            gemms += 1
    return gemms


def measure(arguments, output):
    """Wall seconds, CPU seconds and peak MB of the whole command."""
    start_s = time.perf_counter()
    with output.open("w") as stdout:
        process = subprocess.Popen([sys.executable, "-m", "sweep", *arguments], stdout=stdout)
        _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, arguments
    peak_mb = usage.ru_maxrss * 1024 / 1e6
    return time.perf_counter() - start_s, usage.ru_utime + usage.ru_stime, peak_mb


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lines", type=int, nargs="+", default=[100_000, 1_000_000])
    parser.add_argument("--distinct", type=int, default=5000, help="problems to draw from")
    options, rows = parser.parse_args(), []
    with tempfile.TemporaryDirectory() as folder:
        log, output = Path(folder, "log"), Path(folder, "plan")
        for name, form in LOGS.items():
            for lines in options.lines:
                gemms = write_log(log, form, lines, options.distinct)
                figures = [measure(["plan", log, *flags], output) for flags in ([], ["--json"])]
                plan = json.loads(output.read_text())
                assert plan["entries"] == gemms
                size_mb = log.stat().st_size / 1e6
                rows.append(
                    [name, f"{lines:,}", f"{size_mb:.0f}", f"{len(plan['problems']):,}"]
                    + ["{:.1f} s ({:.1f} CPU), {:.0f} MB".format(*each) for each in figures]
                )
    print_table(["Log", "Lines", "MB", "Distinct", "plan", "plan --json"], rows)


if __name__ == "__main__":
    main()
