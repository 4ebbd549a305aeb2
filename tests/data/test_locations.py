"""Folders, patterns and databases give the study that one file gives."""

import json
import os
import shutil
import socket
import sqlite3
import subprocess
import tempfile
from contextlib import closing
from pathlib import Path
from urllib.parse import quote

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from adbc_driver_postgresql import dbapi

from deliverycli.files.location import Query
from deliverycli.protocol.queries import is_ordered, without_secrets
from tests.harness import Project, run_cli

PASSWORD = "s3cr@t/w:rd"
QUERY = "select * from sales"
COLUMNS = {
    "id": {"role": "id"},
    "size": {},
    "shop": {"type": "category"},
    "year": {},
    "day": {"role": "ignore", "type": "datetime"},
    "price": {"role": "target"},
}


def sales(rows=300, first=0):
    rng = np.random.default_rng(first)
    size, year = rng.uniform(1, 9, rows).round(3), rng.integers(2021, 2024, rows)
    frame = pd.DataFrame({"id": np.arange(rows) + first, "size": np.where(size < 1.3, np.nan, size)})
    return frame.assign(
        shop=rng.choice(["Köln a/b", "York", "007"], rows),
        year=year,
        day=pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 300, rows), "D"),
        price=(3 * size + year - 2000 + rng.normal(size=rows)).round(2),
    )


def study(root, **data):
    root.mkdir(exist_ok=True)
    return Project(root).write(data=data, columns=COLUMNS, candidates=[{"model": "ridge"}])


def to_sqlite(frame, path):
    with closing(sqlite3.connect(path)) as connection:
        frame.to_sql("sales", connection, index=False, if_exists="replace")
    return f"sqlite:///{path.name}"


def result(project, step):
    return json.loads((project.folder / step / "result.json").read_text())


def splits(project):
    """The development rows as they are stored, and the digest of every split."""
    project.ok("split")
    summary = result(project, "data")
    stored = [(project.folder / "data" / f"{name}.parquet").read_bytes() for name in ("train", "validation")]
    return stored, {name: split["digest"] for name, split in summary["splits"].items()}


@pytest.fixture(scope="module")
def from_one_file(tmp_path_factory):
    project = study(tmp_path_factory.mktemp("file"), path="sales.csv")
    sales().to_csv(project.root / "sales.csv", index=False)
    return splits(project)


@pytest.fixture(scope="module")
def postgres():
    """The address of a server on loopback, with a variable for its password, and the table `sales`."""
    initdb = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
    if not initdb or os.name != "posix":
        pytest.skip("needs PostgreSQL, on POSIX")
    with tempfile.TemporaryDirectory() as folder, socket.socket() as free:
        user = {"user": "nobody"} if os.geteuid() == 0 else {}  # the server refuses to run as root

        def call(program, *arguments):
            command = [Path(initdb).resolve().with_name(program), "-D", "data", *arguments]
            subprocess.run(command, cwd=folder, check=True, stdout=subprocess.DEVNULL, **user)

        Path(folder, "password").write_text(PASSWORD)
        if user:
            for path in (folder, Path(folder, "password")):
                shutil.chown(path, **user)
        call(
            "initdb",
            "-U",
            "ann",
            "-A",
            "scram-sha-256",
            "--pwfile",
            "password",
            "--no-sync",
            "-E",
            "UTF8",
            "--no-locale",
        )
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
        free.close()
        call("pg_ctl", "-w", "-l", "log", "-o", f"-p {port} -h 127.0.0.1 -k '' -F", "start")
        try:
            address = f"postgresql://ann:${{SHOP_PASSWORD}}@127.0.0.1:{port}/postgres"
            with dbapi.connect(filled(address), autocommit=True) as connection, connection.cursor() as cursor:
                cursor.adbc_ingest("sales", pa.table(sales().sample(frac=1, random_state=0)).select(COLUMNS))
                cursor.execute("create type mood as enum ('glad')")
            yield address
        finally:
            call("pg_ctl", "-m", "immediate", "stop")


def filled(address):
    return address.replace("${SHOP_PASSWORD}", quote(PASSWORD, safe=""))


def as_partitions(frame, root):
    frame.to_parquet(root / "sales", partition_cols=["year", "shop"], index=False)
    (root / "sales" / "_SUCCESS").touch()
    shutil.copytree(root / "sales" / "year=2021", root / "sales" / "_temporary")
    return {"path": "sales"}


def as_pattern(frame, root):
    for number, (_, part) in enumerate(frame.groupby("year")):
        part.iloc[:, :: 1 if number else -1].to_csv(root / f"part-{number}.csv", index=False)
    return {"path": "part-*.csv"}


def as_sqlite(frame, root):
    return {"database": to_sqlite(frame, root / "shop.db"), "query": QUERY}


def as_duckdb(frame, root):
    with duckdb.connect(root / "shop.duckdb") as connection:
        connection.from_df(frame).create("sales")
    query = "select * replace (size::decimal(9, 3) as size, day::date as day) from sales"
    return {"database": "duckdb:///shop.duckdb", "query": query}


@pytest.mark.parametrize("saved", [as_partitions, as_pattern, as_sqlite, as_duckdb])
def test_the_same_rows_give_the_same_splits_from_every_source(tmp_path, from_one_file, saved):
    data = saved(sales().sample(frac=1, random_state=1), tmp_path)
    assert splits(study(tmp_path, **data)) == from_one_file


def test_postgres_gives_the_same_splits_and_its_password_goes_nowhere(
    tmp_path, from_one_file, postgres, monkeypatch
):
    monkeypatch.setenv("SHOP_PASSWORD", PASSWORD)
    query = "select id::numeric, size::numeric(9, 3), shop, year, day::date, price from sales;"
    project = study(tmp_path, database=postgres, query=query)
    assert splits(project) == from_one_file
    project.score()
    files = [*project.snapshot().values()]
    files += [path.read_bytes() for path in Path(os.environ["DELIVERYCLI_HOME"]).rglob("*") if path.is_file()]
    assert not any(b"s3cr" in content for content in files)

    for address, sql, said in [
        (postgres, "select nope from sales", 'column "nope" does not exist'),
        (postgres, "delete from sales returning *", "read-only"),
        (postgres, "select 1::money as size", "size::numeric"),
        (postgres.replace("${SHOP_PASSWORD}", "s3cr@wrong"), QUERY, "password authentication failed"),
        (filled(postgres) + "?nope=1", QUERY, "nope"),
        (postgres.replace("SHOP_", "NO_"), QUERY, "NO_PASSWORD, which is not set"),
    ]:
        result = project.cli("predict", address, "--query", sql, "--json")
        assert (
            result.exit_code == 2 and said in result.json["error"]["message"] + result.json["error"]["hint"]
        )
        assert "s3cr" not in result.stdout + result.stderr


def test_the_types_of_postgres_are_read_as_they_are_meant(postgres):
    uuid = "a76a24f6-c6af-48d0-b2f7-210b8524b148"
    query = f"select '{uuid}'::uuid a, 'glad'::mood b, interval '1 day 2 hours' c, "
    query += "1.250 d, 12345678901234567891 e"
    row = Query(filled(postgres), query).table.to_pylist()[0]
    assert list(row.values()) == [uuid, "glad", 26 * 3600, 1.25, "12345678901234567891"]


def test_the_ledger_knows_rows_that_come_again_from_a_database(tmp_path):
    first = study(tmp_path / "first", path="sales.csv")
    sales().to_csv(first.root / "sales.csv", index=False)
    first.score()
    second = study(tmp_path, **as_sqlite(sales()[::-1], tmp_path)).write(
        candidates=[{"model": "ridge", "penalty": 9}]
    )
    second.freeze()
    assert second.cli("test").exit_code == 4


def test_only_split_runs_the_query_again_and_other_rows_make_the_study_stale(tmp_path):
    project = study(tmp_path, **as_sqlite(sales(), tmp_path))
    project.ok("split"), project.ok("audit")
    before = project.snapshot()
    to_sqlite(sales()[::-1], tmp_path / "shop.db")
    project.ok("split")
    assert project.snapshot() == before

    (tmp_path / "shop.db").unlink()
    project.ok("audit"), project.ok("verify")
    assert "there is no database" in project.cli("split").stderr

    to_sqlite(sales(301), tmp_path / "shop.db")
    project.ok("split")
    assert sum(split["rows"] for split in result(project, "data")["splits"].values()) == 301
    assert project.cli("select").exit_code == 3


def test_a_new_file_in_a_folder_makes_the_study_stale_and_an_odd_one_is_named(tmp_path):
    project = study(tmp_path, **as_pattern(sales(), tmp_path))
    project.ok("split")
    more = sales(20, first=1000)
    for odd, said in [
        (
            more.drop(columns="size").assign(area=1),
            "part-3.csv has other columns than part-0.csv: it lacks 'size' and has 'area'",
        ),
        (more.assign(price=["1", "dear"] * 10), "part-3.csv, line 3, column 'price'"),
    ]:
        odd.to_csv(tmp_path / "part-3.csv", index=False)
        assert project.cli("audit").exit_code == 3
        assert said in project.cli("split", "--json").json["error"]["message"]


def test_a_column_of_dates_may_be_empty_in_one_file_but_not_zoned(tmp_path):
    project = study(tmp_path, path="sales")
    (tmp_path / "sales").mkdir()
    sales(20, first=1000).assign(day=None).to_parquet(tmp_path / "sales" / "1.parquet")
    sales().to_parquet(tmp_path / "sales" / "2.parquet")
    project.ok("split")
    train = pd.read_parquet(project.folder / "data" / "train.parquet")
    assert train["day"].isna().equals(train["id"].astype(int) >= 1000)
    sales().assign(day=sales()["day"].dt.tz_localize("UTC")).to_parquet(tmp_path / "sales" / "10.parquet")
    assert (
        "10.parquet, column 'day' holds times in UTC"
        in project.cli("split", "--json").json["error"]["message"]
    )


def test_predict_monitor_and_stress_take_folders_and_queries(tmp_path):
    new = sales(60, first=1000)
    new.to_csv(tmp_path / "new.csv", index=False)
    folder, address = tmp_path / as_partitions(new, tmp_path)["path"], f"sqlite:///{tmp_path / 'shop.db'}"
    to_sqlite(pd.concat([sales(), new]), tmp_path / "shop.db")
    later = f"{QUERY} where id >= 1000"
    project = study(tmp_path, database=address, query=f"{QUERY} where id < 1000")
    project.write(
        stress={"file": {"path": "new.csv"}, "folder": {"path": "sales"}, "query": {"query": later}}
    )
    project.freeze()
    assert project.cli("predict", address, "--query", QUERY).exit_code == 4  # it holds the sealed rows
    project.ok("test")

    sources = [[tmp_path / "new.csv"], [folder], [address, "--query", later]]
    predicted = [project.ok("predict", *source)["predictions"] for source in sources]
    assert len({frozenset((row["id"], row["prediction"]) for row in rows) for rows in predicted}) == 1
    assert project.ok("monitor", *sources[2])["status"] == project.ok("monitor", *sources[0])["status"]
    project.ok("stress")
    scores = [one["model"]["mae"] for one in result(project, "stress")["populations"].values()]
    assert scores == pytest.approx(
        [np.mean(abs(new["price"] - [row["prediction"] for row in predicted[0]]))] * 3
    )
    for source, output in [(sources[1], folder / "out.csv"), (sources[2], tmp_path / "shop.db")]:
        assert project.cli("predict", *source, "--output", output).exit_code == 2


def test_init_drafts_from_a_query_and_row_number_needs_an_order(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    address = to_sqlite(sales(), tmp_path / "shop.db")
    flags = [
        "--target",
        "price",
        "--objective",
        "median",
        "--time",
        "row_number()",
        "--output",
        "in/study.yaml",
    ]
    assert "order by" in run_cli("init", address, "--query", QUERY, *flags).stderr
    assert "--query" in run_cli("init", address, *flags).stderr
    assert run_cli("init", address, "--query", f"{QUERY}\norder by id", *flags).exit_code == 0
    project = Project(tmp_path / "in")
    assert project.values["data"]["database"] == "sqlite:///../shop.db"
    project.ok("split")
    assert pd.read_parquet(project.folder / "data" / "train.parquet")["id"].astype(int).max() < 240
    assert "order by" in project.edit("order by id", "").cli("split").stderr


def test_a_protocol_with_a_password_is_refused_without_showing_it(tmp_path):
    result = study(tmp_path, database="postgresql://ann:s3cret@127.0.0.1:1/shop", query=QUERY).cli("split")
    assert result.exit_code == 2 and "environment" in result.stderr and "s3cret" not in result.stderr


@pytest.mark.parametrize(
    ("address", "shown"),
    [
        ("x://ann:a@b/c@host:1/db", "x://ann:${DATABASE_PASSWORD}@host:1/db"),
        ("x://ann:a?b@host/db", "x://ann:${DATABASE_PASSWORD}@host/db"),
        (
            "x://host:1/db?user=a@b&password=c@d&z=1",
            "x://host:1/db?user=a@b&password=${DATABASE_PASSWORD}&z=1",
        ),
        ("x://ann:${P}@host/db?user=a@b", None),
        ("x://ann@host:1/db?sslkey=client.key", None),
        ("sqlite:///C:/a@b/shop.db", None),
    ],
)
def test_passwords_are_found_in_an_address(address, shown):
    assert without_secrets(address) == (shown or address)


def test_only_the_outermost_order_by_counts():
    assert is_ordered("with a as (select f(x) from t) select * from a ORDER\n BY (x)")
    assert not is_ordered("select rank() over (order by f(x)), 'order by' from t -- order by x")
