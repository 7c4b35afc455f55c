import os

import pytest
from hypothesis import settings

pytest.register_assert_rewrite("tests.support")
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def _kernel_cache(tmp_path_factory):
    """Keeps the tests, and every process that they start, out of the user's own."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SWEEP_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("TRITON_CACHE_DIR", str(tmp_path_factory.mktemp("triton")))
        yield


@pytest.fixture(scope="session", autouse=True)
def _unwrapped_output():
    """Keeps the width of the terminal that runs the tests out of what commands print."""
    os.environ.pop("COLUMNS", None)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    """In CI a skip is a failure, unless the test needs a GPU or files that a clone lacks."""
    report = yield
    if report.skipped and os.environ.get("SWEEP_NO_SKIPS") and not item.get_closest_marker("gpu"):
        from tests.support.command import NO_SHARED_FOLDER

        if NO_SHARED_FOLDER not in (reason := report.longrepr[2]):
            report.outcome, report.longrepr = "failed", f"must not be skipped: {reason}"
    return report
