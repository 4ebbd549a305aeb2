import gc
import os
from pathlib import Path

import pytest
from hypothesis import settings

from tests.harness import ROOT, Project

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_configure():
    """Spares the waits for the disk, and gives each worker one core. A test of threads names its `--jobs`."""
    gc.set_threshold(100_000)
    os.fsync = lambda descriptor: None
    if (worker := os.environ.get("PYTEST_XDIST_WORKER")) and hasattr(os, "sched_setaffinity"):
        cores = sorted(os.sched_getaffinity(0))
        os.sched_setaffinity(0, {cores[int(worker.removeprefix("gw")) % len(cores)]})


@pytest.fixture(autouse=True, scope="session")
def away_from_the_users_ledger(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("DELIVERYCLI_HOME", str(tmp_path_factory.mktemp("home")))
        patch.setenv("DELIVERYCLI_DEBUG", "1")
        patch.setenv("COLUMNS", "80")
        for name in ("CI", "TF_BUILD", "JENKINS_URL", "TEAMCITY_VERSION", "FORCE_COLOR", "NO_COLOR"):
            patch.delenv(name, raising=False)
        yield


@pytest.fixture(autouse=True)
def own_ledger(away_from_the_users_ledger, tmp_path_factory, monkeypatch):
    monkeypatch.setenv("DELIVERYCLI_HOME", str(tmp_path_factory.mktemp("home")))


@pytest.fixture(scope="session")
def shared_data():
    """Public data files that are not ours to ship."""
    folder = Path(os.environ.get("DELIVERYCLI_TEST_DATA", ROOT.parent / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip("the public data files are not here")
    return folder


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


@pytest.fixture(autouse=True)
def without_charts(request, monkeypatch):
    """Charts take a third of a small study's time, so only the report's tests and any `with_charts` draw."""
    if "with_charts" not in request.fixturenames and request.path.parent.name != "report":
        monkeypatch.setattr("deliverycli.report.html.draw", lambda charts: {})


@pytest.fixture
def with_charts():
    pass
