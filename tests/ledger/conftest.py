import os
import shutil
from pathlib import Path

import pytest

from tests.harness import Project
from tests.ledger.world import new_study, score


@pytest.fixture(scope="session")
def first_scoring(away_from_the_users_ledger, tmp_path_factory):
    root = tmp_path_factory.mktemp("scored")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("DELIVERYCLI_HOME", str(root / "home"))
        return root, score(new_study(root / "study"))


@pytest.fixture
def first(first_scoring):
    """The result of the study that `scored` holds."""
    return first_scoring[1]


@pytest.fixture
def home(own_ledger):
    return Path(os.environ["DELIVERYCLI_HOME"])


@pytest.fixture
def scored(first_scoring, home, tmp_path):
    """A study whose test was scored on this machine's ledger."""
    shutil.copytree(first_scoring[0] / "home", home, dirs_exist_ok=True)
    return Project(shutil.copytree(first_scoring[0] / "study", tmp_path / "study"))
