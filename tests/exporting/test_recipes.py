"""The recipes for a service and for MLflow give the frozen model's own answers."""

import http.client
import json
import runpy
import subprocess
import sys

import pandas as pd
import pytest

import deliverycli
from tests.harness import ROOT, Project

RECIPES = ROOT / "docs" / "recipes"
ROWS = [{"x": 3, "zone": "PORT"}, {"x": None, "zone": "new"}]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("served"))
    rows = "".join(f"{n},{'port' if n % 3 else 'north'},{n * 37 % 11}\n" for n in range(99))
    (project.root / "rows.csv").write_text("x,zone,y\n" + rows)
    columns = {"x": {}, "zone": {"type": "category"}, "y": {"role": "target"}}
    project.write(columns=columns, data={"path": "rows.csv"}, candidates=[{"model": "ridge"}]).freeze()
    return project.folder / "freeze"


def test_the_service_predicts_and_explains_bad_requests(folder):
    def post(body):
        connection = http.client.HTTPConnection(address)
        connection.request("POST", "/", body)
        with connection.getresponse() as response:
            return response.status, json.load(response)

    command = [sys.executable, RECIPES / "service.py", folder, "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            address = server.stdout.readline().strip().removeprefix("http://")
            assert address.startswith("127.0.0.1:")
            bad = [post(body) for body in ('[{"x": "far", "zone": "port"}]', "[{", "", "7")]
            good = post(json.dumps(ROWS))
        finally:
            server.terminate()

    assert [status for status, _ in bad] == [400] * 4
    assert "'x'" in bad[0][1]["error"]
    assert good == (200, deliverycli.load(folder).predict(ROWS).to_dict("records"))


@pytest.mark.filterwarnings("ignore")
def test_mlflow_loads_what_the_recipe_saved(folder, tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    mlflow = pytest.importorskip("mlflow")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", ["to_mlflow.py", str(folder), "saved"])

    runpy.run_path(str(RECIPES / "to_mlflow.py"), run_name="__main__")

    found = mlflow.pyfunc.load_model("saved").predict(pd.DataFrame(ROWS))
    pd.testing.assert_frame_equal(found, deliverycli.load(folder).predict(ROWS))
    assert not list(tmp_path.rglob("*.pkl"))
