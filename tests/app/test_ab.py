"""`sweep ab`, on benchmarks that print a scripted figure."""

import json
import random

import pytest

from sweep import SweepError
from sweep.app.ab import Comparison, Metric, compare_with_file
from tests.servers.test_files import DENSE, MOE, saved, whole
from tests.support.command import sweep

RATE = Metric.parse(r"tokens/s: ([\d,.]+)", higher_is_better=True)
# It logs each run, drifts upwards, and is a tenth faster with the file.
BENCHMARK = """
    ls "$VLLM_TUNED_CONFIG_FOLDER"/E=8* 2>/dev/null && has=1 || has=0
    printf $has >> runs; n=$(wc -c < runs)
    echo "tokens/s: 1"; echo "tokens/s: 1,$((100 + 110 * has + n)).0"
"""


def compared(file, script, metric=RATE, pairs=4):
    return compare_with_file(file, ["sh", "-c", script], metric, pairs, lambda _: None)


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_the_order_alternates_and_the_gain_has_an_interval(tmp_path, monkeypatch):
    file = saved(tmp_path, MOE, whole())
    monkeypatch.setenv("VLLM_TUNED_CONFIG_FOLDER", str(tmp_path))  # which "without" must not get
    found = compared(file, BENCHMARK)
    assert (tmp_path / "runs").read_text() == "10" + "01100110"
    assert found.verdict == "gain" and found.speedup_low < 1.1 < found.speedup_high < 1.11
    assert "never names the file" not in str(found.checked.notes)


def test_a_loss_exits_with_1(tmp_path):
    arguments = saved(tmp_path, MOE, whole()), "--metric", "tokens/s: .*", "--pairs", 3, "--json"
    done = sweep("ab", *arguments, "--", "sh", "-c", BENCHMARK, status=1)
    assert json.loads(done.stdout)["verdict"] == "loss"


def test_noise_and_drift_alone_are_seldom_called_a_change():
    def verdict(seed):
        rng, figures = random.Random(seed), ([], [])
        for turn, arm in enumerate([0, 1, 1, 0] * 4):
            figures[arm].append(rng.lognormvariate(0.005 * turn, 0.03))
        return Comparison.of(*figures, Metric(), None).verdict

    assert [verdict(seed) for seed in range(1000)].count("none") >= 980


def test_coverage_comes_from_a_run_with_the_librarys_log(tmp_path):
    header = "transA,transB,batch_count,m,n,k,a_type,b_type,c_type,compute_type,solution_index"
    (tmp_path / "tuned.txt").write_text(
        f"Git Version: abc\n{header}\nN,N,1,8,8,8,f16_r,f16_r,f16_r,f32_r,5\n"
    )
    script = """
        [ "$HIPBLASLT_LOG_MASK" = 32 ] && [ -s "$HIPBLASLT_TUNING_OVERRIDE_FILE" ] || exit 0
        echo hipblaslt-bench -m 8 -n 8 -k 8 --solution_index 5
        echo hipblaslt-bench -m 9 -n 8 -k 8 --solution_index 7
    """
    coverage = compared("tuned.txt", script, Metric(), 2).as_dict()["coverage"]
    assert (coverage["calls"], coverage["calls_covered"]) == (2, 1)


@pytest.mark.parametrize(
    ("name", "script", "words"),
    [
        (DENSE, "true", "only by copying it into vLLM's own configs folder"),
        (MOE, "echo broken; exit 3", "exited with 3 with the file; .*\nbroken"),
        (MOE, "echo tokens/s: none", "--metric: finds no positive number"),
    ],
)
def test_what_cannot_be_compared_says_why(tmp_path, name, script, words):
    with pytest.raises(SweepError, match=f"(?s){words}"):
        compared(saved(tmp_path, name, whole()), script)
