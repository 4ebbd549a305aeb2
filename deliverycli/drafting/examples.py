"""The protocols that come with the package."""

from importlib import resources
from pathlib import Path

from deliverycli.errors import UsageError
from deliverycli.protocol.load import load_protocol
from deliverycli.protocol.sources import Files
from deliverycli.wording import did_you_mean, listing


def shipped_files(name: str) -> tuple[bytes, dict[str, bytes | None]]:
    """An example's protocol, and each data file that it names: None for one that is not shipped."""
    folder = resources.files("deliverycli_examples")
    names = sorted(Path(entry.name).stem for entry in folder.iterdir() if entry.name.endswith(".yaml"))
    if name not in names:
        hint = did_you_mean(name, names) or f"Choose {listing(names, 'or')}."
        raise UsageError(f"no example is named {name!r}.", hint)
    with resources.as_file(folder / f"{name}.yaml") as path:
        text, data = path.read_bytes(), load_protocol(path).data
    paths = [data.path, data.validation_path, data.test_path] if isinstance(data, Files) else []
    files = {path: folder / path for path in paths if path}
    return text, {path: file.read_bytes() if file.is_file() else None for path, file in files.items()}
