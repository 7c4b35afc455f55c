"""The page in headless Chromium."""

from dataclasses import replace

import pytest

from sweep.app.lifecycle import write_results
from sweep.core.problem import Problem
from sweep.core.trials import LayerTimes, ProblemResult, SequenceTimes, Trial
from sweep.core.workload import Layer, LayerSequence, Timing
from sweep.report.console import make_console
from sweep.report.progress import Progress
from tests.report.runs import CPU, MI300X, recording, screened, won, workload_with
from tests.support.browser import column, opened_report

# Markup for the browser, for Plotly, for Plotly's templates and for Jinja.
HOSTILE = "<a href='x'><i>&lt;%{x}{{7*7}}"
BREAKOUT = "</script><!--<img src=x onerror=console.log(1)>"
PROBLEMS = [Problem.create(64, 64, 64 * n, "f16") for n in range(1, 21)]
SPARSE = Problem.create(8, 8, 8, "f16", sparse="a", extras=tuple(HOSTILE.split()))
LOST = Problem.create(9, 9, 9)


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    path = tmp_path_factory.mktemp("run")
    workload = workload_with(dict.fromkeys([*PROBLEMS, SPARSE, LOST], 1))
    sequence = LayerSequence(HOSTILE, (Layer(HOSTILE, PROBLEMS[0]),), Timing())
    workload.sequences.append(sequence)
    dense = {"dense": f"q:{HOSTILE}", "dense_time_us": 150.0, "speedup_over_dense": 1.5}
    dense |= {"speedup_over_dense_low": 1.4, "speedup_over_dense_high": 1.6}
    with recording(path, workload, [HOSTILE]) as (folder, store):
        for n, problem in enumerate(PROBLEMS, 1):
            store(problem, screened(7 * n, 5 * n), won(7 * n, 5 * n))
        store(SPARSE, screened(900, 100), won(900, 100, BREAKOUT, **dense), worker=HOSTILE)
        store(
            LOST,
            [Trial(f"p:{HOSTILE}", "screen", "crashed", BREAKOUT)],
            ProblemResult(reason=HOSTILE),
        )
        layers = (LayerTimes(HOSTILE, PROBLEMS[0].id, "p:d", 7.0, "p:a", 5.0),)
        store(sequence, [], SequenceTimes(layers, 8.0, 6.4, "events"))
        store(PROBLEMS[0], screened(30, 10), won(30, 10), CPU)
        store(LOST, [], ProblemResult(reason="no"), replace(MI300X, name=f"x{BREAKOUT}"))
        write_results(folder, workload, Progress(make_console()))
    return path / "report.html"


@pytest.fixture(scope="module")
def opened(browser, report):
    with opened_report(browser, report) as page:
        yield page


def test_charts_are_drawn_and_hostile_text_stays_text(page):
    marks = {"gains": 10, "roofline": 21, "spread": 3}
    assert {name: page.locator(f"#{name}-chart .point").count() for name in marks} == marks
    assert column(page, "sparse", 4)[0].startswith("1.500")
    assert column(page, "passes", 4)[0].startswith("1.250")
    for where in "h1", "#passes", "#layers", "#sparse", "#remarks", "#workers", "#problem":
        assert HOSTILE in page.text_content(where), where
    for where in "#model", "#gains", "#causes", "#cause", "#failures", "#spread-winner":
        assert BREAKOUT in page.text_content(where), where
    for chart in "#gains-chart", "#timeline-chart":
        assert HOSTILE[-14:] in page.text_content(f"{chart} .yaxislayer-above")
    for chart in "#gains-chart", "#roofline-chart", "#timeline-chart":
        page.locator(f"{chart} .point").first.hover(force=True)
        assert HOSTILE in page.text_content(f"{chart} .hovertext"), chart
        assert not page.locator("img, i, a[href='x'], .hovertext a, .ytick a").count()


def test_tables_sort_and_filter_and_choices_take_effect(page):
    heading = page.locator("#gains th button", has_text="Default")
    heading.click()
    assert column(page, "gains", 3)[:3] == ["900.00", "140.00", "133.00"]
    heading.click()
    assert column(page, "gains", 3)[:3] == ["7.00", "14.00", "21.00"]
    assert len(column(page, "gains", 1)) == 15
    page.click("#gains .tools button")
    assert len(column(page, "gains", 1)) == 21
    page.fill("#gains input", "F16 x128")
    assert column(page, "gains", 1) == ["64x64x128 NN f16", "64x64x1280 NN f16"]

    page.click("#gains td button")
    assert "takes 10.00 µs" in page.text_content("#spread-summary")
    assert column(page, "parameters", 1) == ["tile rows"]

    page.select_option("#model", "cpu")
    assert column(page, "gains", 3) == ["30.00"] and "(cpu)" in page.inner_text("#speedup")
    assert page.is_hidden("#roofline-chart") and page.is_hidden("#sparse-part")
    page.select_option("#model", index=2)
    assert "No problem has a winner" in page.inner_text("#speedup")
    assert page.is_hidden("#gains") and column(page, "remarks", 3) == ["no"]


def test_blocks_are_shown_with_their_clock_and_power(browser, tmp_path):
    steady, burst = PROBLEMS[:2]
    readings = {"clock_mhz": 1410, "power_w": 690, "default_clock_mhz": 1305}
    result = won(12, 10, load="steady", tied_with=(f"p:{HOSTILE}",), **readings)
    blocks = Trial("p:d", "steady", "ok", "", (12.5, 11.5), 8)
    blocks = blocks._replace(clocks_mhz=(1290, 1320), powers_w=(701, None))
    with recording(tmp_path, workload := workload_with({steady: 9, burst: 1})) as (folder, store):
        store(steady, [*screened(12, 10), blocks], result)
        store(burst, screened(3, 2), won(3, 2))
        write_results(folder, workload, Progress(make_console()))
    with opened_report(browser, tmp_path / "report.html") as page:
        assert [column(page, "load", number) for number in (3, 6, 7)] == [
            ["1,305"],
            ["1,410"],
            ["690"],
        ]
        assert column(page, "blocks", 4) == ["1,290", "1,320"]
        assert f"tied with {HOSTILE}" in page.text_content("#spread-winner")
        page.select_option("#problem", index=1)
        assert page.is_hidden("#blocks-part")


def test_a_run_that_no_device_joined_has_a_page(browser, tmp_path):
    with recording(tmp_path, workload := workload_with({LOST: 1})) as (folder, _):
        write_results(folder, workload, Progress(make_console()))
    with opened_report(browser, tmp_path / "report.html") as page:
        assert "nothing is measured" in page.inner_text("body")
