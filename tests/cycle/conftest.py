import shutil

import pytest

from tests.cycle.shop import Shop


@pytest.fixture(scope="session")
def first_month(tmp_path_factory):
    shop = Shop.opened(tmp_path_factory.mktemp("shop"))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("DELIVERYCLI_HOME", str(tmp_path_factory.mktemp("home")))
        shop.ok("run", "--final")
    return shop


@pytest.fixture
def shop(first_month, tmp_path):
    """Tested on April, on another machine."""
    return Shop(shutil.copytree(first_month.root, tmp_path / "shop"))
