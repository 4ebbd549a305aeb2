"""`monitor`, which may be given a folder, and so has no session on a protocol."""

from pathlib import Path

from deliverycli.cli.terminal import Terminal
from deliverycli.cli.views.monitoring import monitoring
from deliverycli.steps import monitor


def watch(terminal: Terminal, model: Path, data: Path, runs: Path, jobs: int | None) -> None:
    found = monitor.run(model, data, runs, jobs, terminal)
    terminal.document = found.model_dump(mode="json")
    terminal.show(*monitoring(found))
    if found.failure:
        raise found.failure
