"""Driving the command line from tests."""

import contextlib
import io
import json
import os
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest
import yaml

from deliverycli.cli.app import execute

ROOT = Path(__file__).parent.parent
FUZZ_SCALE = int(os.environ.get("DELIVERYCLI_FUZZ_SCALE", "1"))  # multiplies the number of fuzzed inputs


@dataclass
class Result:
    exit_code: int
    stdout: str
    stderr: str

    @property
    def json(self):
        return json.loads(self.stdout)


def run_cli(*arguments):
    """Runs a command in this process."""
    stdout, stderr = (io.TextIOWrapper(io.BytesIO(), "utf-8", None, "", write_through=True) for _ in range(2))
    with contextlib.redirect_stdout(stdout), contextlib.redirect_stderr(stderr):
        code = execute([str(argument) for argument in arguments])
    return Result(code, stdout.buffer.getvalue().decode(), stderr.buffer.getvalue().decode())


def program(name):
    """The name of a program that the test cannot do without."""
    return name if shutil.which(name) else pytest.skip(f"needs {name}")


def run_process(*arguments, **options):
    """Runs a command as a process of its own."""
    command = [sys.executable, "-m", "deliverycli", *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=300, **options)
    return Result(done.returncode, done.stdout, done.stderr)


@dataclass
class Project:
    """A folder with one protocol, `study.yaml`, and its own `runs/`."""

    root: Path

    @property
    def protocol(self):
        return self.root / "study.yaml"

    @property
    def folder(self):
        return self.root / "runs" / self.values["name"]

    @property
    def values(self):
        return yaml.safe_load(self.protocol.read_text("utf-8"))

    def example(self, name):
        shutil.copyfile(ROOT / "protocols" / f"{name}.yaml", self.protocol)
        if (ROOT / "protocols" / name).is_dir():
            shutil.copytree(ROOT / "protocols" / name, self.root / name)
        return self

    def write(self, **sections):
        """Sets whole sections, in a new protocol or the one that is there."""
        values = self.values if self.protocol.exists() else {"version": 1, "name": "study"}
        self.protocol.write_text(yaml.safe_dump(values | sections, sort_keys=False), "utf-8")
        return self

    def init(self, file, target, *flags, output="study.yaml"):
        """Drafts a protocol from a file in the folder, or from one given by its whole path."""
        arguments = (self.root / file, "--target", target, "--output", self.root / output, *flags)
        return run_cli("init", *arguments, "--json")

    def without_auto(self):
        """For a test that runs a draft to check something else: `auto` would take most of its time."""
        return self.write(
            candidates=[entry for entry in self.values["candidates"] if entry["model"] != "auto"]
        )

    def edit(self, old, new):
        text = self.protocol.read_text("utf-8")
        assert old in text
        self.protocol.write_text(text.replace(old, new), "utf-8")
        return self

    def arguments(self, command, *options):
        return [*command.split(), self.protocol, *options, "--runs", self.root / "runs"]

    def cli(self, command, *options):
        return run_cli(*self.arguments(command, *options))

    def ok(self, command, *options):
        """The JSON of a command that must succeed."""
        result = self.cli(command, *options, "--json")
        assert result.exit_code == 0, result.stderr
        return result.json

    def freeze(self):
        """As `run`, but spares the report, whose charts take most of a small study's time."""
        for step in ("split" if "path" in self.values["data"] else "simulate", "audit", "select"):
            self.ok(step)
        return self.ok("freeze")

    def score(self):
        """As `run --final`, without the stress step and the report."""
        self.freeze()
        return self.ok("test")

    def snapshot(self):
        files = (path for path in (self.root / "runs").rglob("*") if path.is_file() and path.name != ".lock")
        return {path.relative_to(self.root): path.read_bytes() for path in files}
