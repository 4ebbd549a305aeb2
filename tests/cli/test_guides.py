"""Every page under docs/guides/ runs, from top to bottom, as one shell script in an empty folder.

- A block fenced as `sh` is run, and must succeed. For a command that is meant to fail, write
  `COMMAND || test $? = 1`. Variables and the current folder carry over from block to block.
- A block whose fence names a file, as in ```python title="pricing.py", is written to that file.
- Each line of a block fenced as `text` must be part of what the commands print, spacing aside;
  a line of `...` is passed over. Leave out figures that depend on the CPU or on a library's version.
- Any other block, such as `console` or plain `yaml`, is only shown.
- `<!-- needs: lightgbm ssh-keygen -->` skips the page where such a module or program is missing.
"""

import os
import re
import shlex
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

from tests.harness import ROOT

BLOCK = re.compile(r'^```(\w*)(?: title="(.+?)")?\n(.*?)^```', re.DOTALL | re.MULTILINE)


def script_of(blocks):
    for language, file, body in blocks:
        if file:
            yield f"mkdir -p {shlex.quote(str(Path(file).parent))}"
            yield f"printf %s {shlex.quote(body)} > {shlex.quote(file)}"
        elif language == "sh":
            yield body


@pytest.mark.skipif(os.name != "posix", reason="the blocks are for a POSIX shell")
@pytest.mark.parametrize("page", sorted((ROOT / "docs" / "guides").glob("*.md")), ids=lambda page: page.stem)
def test_a_guide_runs_and_prints_what_it_shows(page, tmp_path):
    text = page.read_text("utf-8")
    for name in " ".join(re.findall("<!-- needs: (.*?) -->", text)).split():
        if not (shutil.which(name) or find_spec(name)):
            pytest.skip(f"{name} is not installed")
    blocks = BLOCK.findall(text)
    assert any(language == "sh" for language, _, _ in blocks), "a guide has commands to run"

    done = subprocess.run(
        ["sh", "-ec", "\n".join(script_of(blocks))],
        cwd=tmp_path,
        env=os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
    )

    assert done.returncode == 0, done.stdout
    printed = " ".join(done.stdout.split())
    shown = "".join(body for language, file, body in blocks if language == "text" and not file).splitlines()
    assert [line for line in shown if line != "..." and " ".join(line.split()) not in printed] == []
