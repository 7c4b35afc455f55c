import pytest

from tests.support.browser import CHROMIUM, chromium


# Playwright keeps an event loop running, which must not outlive the file that needs it.
@pytest.fixture(scope="module")
def browser():
    if not CHROMIUM:
        pytest.skip("needs chromium")
    with chromium() as started:
        yield started


@pytest.fixture
def page(opened):
    """Returns the file's `opened` page in its first view. Opening one takes seconds."""
    opened.set_viewport_size({"width": 1240, "height": 1000})
    opened.evaluate("changeView(Object.fromEntries(VIEW_KEYS.map((key) => [key, ''])))")
    return opened
