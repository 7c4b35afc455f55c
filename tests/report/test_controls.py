"""The page's filters, history, keys, themes and narrow layout, in headless Chromium."""

import shutil
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.report.mixed_run import (
    LONG_NAME,
    LOST,
    NARROW,
    PLAIN_CRASH,
    THIRD,
    WIDE,
    WRONG_TRIALS,
    write_mixed_run,
)
from tests.support.browser import column, opened_report
from tests.support.command import sweep

WORDS = "#failures input[type=search]"
# The contrast of each element's text with its background, as WCAG defines it.
CONTRASTS = """elements => {
  const luminance = (colour) => {
    const [r, g, b] = colour.match(/[\\d.]+/g).map((value) => value / 255)
      .map((value) => value <= 0.04045 ? value / 12.92 : ((value + 0.055) / 1.055) ** 2.4);
    return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
  };
  const behind = (each) => {
    const colour = getComputedStyle(each).backgroundColor;
    return colour === "rgba(0, 0, 0, 0)" ? behind(each.parentElement) : colour;
  };
  return elements.map((each) => {
    const style = getComputedStyle(each);
    const text = each instanceof SVGElement ? style.fill : style.color;
    const ratio = luminance(text) / luminance(behind(each));
    return Math.max(ratio, 1 / ratio);
  });
}"""


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    return write_mixed_run(tmp_path_factory.mktemp("run"))


@pytest.fixture(scope="module")
def opened(browser, report):
    with opened_report(browser, report, permissions=["clipboard-read", "clipboard-write"]) as page:
        yield page


def tally(page):
    return page.text_content("#failures [role=status]").replace("\N{EN DASH}", "-")


def test_every_failure_can_be_reached(page):
    assert tally(page) == "1-20 of 308 rows"
    reasons = page.evaluate("""() => {
      const all = (selector) => [...document.querySelectorAll(`#failures ${selector}`)];
      const next = all(".pager button").at(-1);
      const found = [];
      for (;; next.click()) {
        found.push(...all("td:last-child").map((cell) => cell.textContent));
        if (next.ariaDisabled === "true") return found;
      }
    }""")
    wrong = [f"it is off by {n}.5" for n in range(WRONG_TRIALS)]
    assert sorted(reasons) == sorted([*wrong, *["it needs more workspace"] * 7, PLAIN_CRASH])
    page.fill("#failures input[type=number]", "3")
    page.keyboard.press("Enter")
    assert tally(page) == "41-60 of 308 rows"
    page.locator("#failures th button", has_text="Reason").click(click_count=2)
    assert column(page, "failures", 7)[7:10] == ["it needs more workspace", *wrong[:-3:-1]]


def test_lost_problems_and_providers_that_offered_nothing_are_listed(page):
    assert column(page, "remarks", 3) == [PLAIN_CRASH, "mine: it has no f16"]
    assert "1 problem, a provider offered nothing" in page.text_content("#failures-summary")


def test_failures_are_filtered_by_problem_provider_reason_and_words(page):
    assert column(page, "causes", 4) == ["300", "4", "3", "1"]
    assert column(page, "causes", 5) == ["1", "2", "1", "1"]
    page.select_option("#cause", label="it needs more workspace")
    assert tally(page) == "1-7 of 7 rows"
    page.select_option("#failed-provider", "lt")
    assert column(page, "failures", 2) == ["lt"] * 4
    page.select_option("#failed-problem", THIRD.id)
    assert column(page, "failures", 1) == ["512x512x512 NN f16"]
    page.select_option("#status", "crashed")
    assert tally(page) == "No row matches"
    page.click("#clear-filters")
    page.click("#causes button:text('it is off by #')")
    assert tally(page) == "1-20 of 300 rows"
    page.fill(WORDS, "GELU _w299")
    assert column(page, "failures", 7) == ["it is off by 299.5"]
    page.click("#clear-filters")
    assert tally(page) == "1-20 of 308 rows" and not page.input_value(WORDS)


def test_a_winners_whole_name_is_copied_with_or_without_the_clipboard_api(page):
    def copied(button):
        button.click()
        expect(button).to_have_text("Copied")
        return page.evaluate("navigator.clipboard.readText()")

    assert copied(page.locator("#gains tr", has_text="gelu").locator(".copy")) == LONG_NAME
    page.evaluate("() => { navigator.clipboard.writeText = undefined; }")
    page.select_option("#problem", WIDE.id)
    assert copied(page.locator("#spread-winner .copy")) == "far0"


def test_the_provider_filter_narrows_winners_solutions_and_failures(page):
    assert len(set(column(page, "gains", 1))) == 4  # two of them differ only in lda
    page.select_option("#provider", "blas")
    assert column(page, "gains", 1) == column(page, "roofline", 1) == ["8192x16x1024 NN bf16"]
    assert page.locator("#gains-chart .point").count() == 1
    assert page.locator("#spread-chart .legendtext").all_text_contents() == ["blas"]
    assert column(page, "failures", 2) == ["blas"] * 4 and column(page, "causes", 3) == ["blas"] * 2
    page.select_option("#problem", NARROW.id)
    assert "No solution of blas" in page.inner_text("#spread-part")


def test_back_forward_and_returning_to_the_page_keep_the_pickers_in_step(page):
    def assert_shown(model, problem, time_us):
        expect(page.locator("#spread-summary")).to_contain_text(f"takes {time_us}.00 µs")
        expect(page.locator("#problem")).to_have_value(problem.id)
        expect(page.locator("header [data-model]:visible")).to_contain_text(model)
        assert model in page.input_value("#model")

    page.click("#gains button:text('8192x16')")
    page.click("#speedup a:visible")
    page.go_back()
    assert_shown("MI300X", WIDE, 10)
    page.go_back()
    assert_shown("MI300X", NARROW, 200)
    page.go_forward()
    assert_shown("MI300X", WIDE, 10)
    page.select_option("#model", "cpu")
    page.goto("about:blank")
    page.go_back()
    page.wait_for_selector("body[data-ready]")
    assert_shown("cpu", THIRD, 10)


def test_the_timeline_works_by_keyboard_and_keeps_the_focus(page):
    def after(*keys):
        for key in keys:
            page.keyboard.press(key)
        expect(page.locator("#timeline")).to_be_focused()
        return page.text_content("#timeline-bar")

    widths = page.eval_on_selector_all(
        "#timeline-chart .bars .point", "bars => bars.map((bar) => bar.getBBox().width)"
    )
    assert len(widths) == 5 and min(widths) > 100
    page.locator("#failures .copy").last.focus()
    assert "gpu0 · 4096x4096x4096" in after("Tab")
    assert "gpu0 · 512x512x512" in after("ArrowRight")
    assert "gpu1" in after("ArrowDown", "ArrowDown")
    assert "gpu1 · 8192x16x1024" in after("Home")
    page.keyboard.press("Enter")
    assert page.input_value("#problem") == WIDE.id
    page.go_back()
    assert "1 crashed or timed out" in after("+", "+", "ArrowUp", "End")
    start, end = page.evaluate("byId('timeline-chart').layout.xaxis.range")
    assert 3 < start < end <= 6
    page.keyboard.press("Enter")
    assert page.input_value("#failed-problem") == LOST.id and tally(page) == "1-1 of 1 row"
    page.go_back()
    after("-", "-", "-")
    assert page.evaluate("byId('timeline-chart').layout.xaxis.range[0]") <= 0


def test_a_click_on_a_bar_chooses_it(page):
    page.locator("#timeline-chart .point").nth(1).click(force=True)
    expect(page.locator("#timeline")).to_be_focused()
    assert "gpu0 · 512x512x512" in page.text_content("#timeline-bar")
    page.locator("#gains-chart .point").nth(2).click(force=True)
    expect(page.locator("#problem")).to_have_value(THIRD.id)
    assert not page.locator(".hovertext").count()


def test_an_absent_parameter_differs_from_zero(page):
    row = page.locator("#parameters tr", has_text="SK").locator("td").all_text_contents()
    assert row[2:5] == ["absent", "absent", "0"]


@pytest.mark.parametrize(("problem", "slowest"), [(NARROW, 1.036), (WIDE, 198)])
def test_the_spreads_axis_fits_its_data(page, problem, slowest):
    page.select_option("#problem", problem.id)
    low, high = (2**x for x in page.evaluate("byId('spread-chart').layout.xaxis.range"))
    assert slowest**-0.2 < low < 1 and slowest < high < slowest**1.2
    assert page.locator("#spread-chart .point").count() >= 5
    assert 4 <= page.locator("#spread-chart .xtick").count() <= 11


def test_the_theme_follows_the_system_or_the_switch_and_is_readable(page):
    def assert_theme(name):
        expect(page.locator("html")).to_have_attribute("data-theme", name)
        paper = {"light": "rgb(255, 255, 255)", "dark": "rgb(20, 25, 31)"}[name]
        expect(page.locator("body")).to_have_css("background-color", paper)
        for chart in page.locator(".js-plotly-plot .main-svg:first-child").all():
            expect(chart).to_have_css("background-color", paper)
        texts = "p, a, b, td, label, button:not(.modebar-btn), select, .figures div, svg text"
        assert min(page.eval_on_selector_all(texts, CONTRASTS)) >= 4.5

    assert_theme("light")
    page.emulate_media(color_scheme="dark")
    assert_theme("dark")
    page.select_option("#theme", "light")
    page.click("#gains td button.link")
    page.reload()
    page.wait_for_selector("body[data-ready]")
    assert page.input_value("#theme") == "light"
    expect(page.locator("#problem")).to_be_in_viewport()
    assert_theme("light")


def test_the_page_and_its_tooltips_fit_400_px(page):
    page.set_viewport_size({"width": 400, "height": 1000})
    expect(page.locator("#gains-chart .annotation")).to_have_count(4)  # labels move above the bars
    expect(page.locator("html")).to_have_js_property("scrollWidth", 400)
    for chart in "gains", "roofline", "spread", "timeline":
        points = page.locator(f"#{chart}-chart .point")
        for point in points.first, points.last:
            point.hover(force=True)
            box = page.locator(f"#{chart}-chart .hovertext").bounding_box()
            assert 0 <= box["x"] <= 400 - box["width"] and 0 <= box["y"] <= 1000 - box["height"]


def test_a_folder_of_an_earlier_release_has_a_page(browser, tmp_path):
    shutil.copytree(Path(__file__).parents[1] / "store/released/finished", tmp_path / "run")
    sweep("report", tmp_path / "run")
    with opened_report(browser, tmp_path / "run/report.html") as page:
        assert column(page, "gains", 1) and page.locator("#timeline-chart .point").count()
