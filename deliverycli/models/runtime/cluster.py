"""Running the fitting tasks on an existing Dask cluster."""

import logging
import pickle
import shutil
import threading
import time
import uuid
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from functools import cached_property
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

from deliverycli.errors import ClusterError, UsageError
from deliverycli.models.estimator.user_code import FileWatch, OwnFiles
from deliverycli.models.runtime.workers import Done, Workers, timed
from deliverycli.store.manifest import file_sha256, is_unchanged
from deliverycli.wording import how_to_install

CONNECT_SECONDS = 5  # for the scheduler to answer
NO_WORKER_SECONDS = 30  # for a worker to join, or come back

_AGAIN = "Nothing was written. Check the cluster and run again, or leave out --scheduler."

_copying = threading.Lock()


class _Copies(NamedTuple):
    """The user's modules and files, as they are sent to the workers."""

    folder: str  # on each worker; no other command uses it
    original: str  # the protocol's folder; a Windows path could not be unpickled elsewhere
    files: dict[str, bytes]  # by path from there


class Cluster:
    """`Workers` on a Dask cluster."""

    threads = 1  # a task takes one of a worker's slots

    def __init__(self, client: Any, own: OwnFiles) -> None:
        self._client, self._own = client, own
        self.folder = f"deliverycli-{uuid.uuid4().hex}"
        self.ahead = 2 * sum(self._await_workers().values())

    def share(self, value: Any) -> Any:
        # As a task, and not scattered, the scheduler can hand it out again when a worker dies.
        with warnings.catch_warnings(action="ignore"):
            return self._client.submit(pickle.loads, pickle.dumps(value, 5), pure=False)

    def submit(self, work: Callable[..., Any], *arguments: Any) -> Any:
        return self._client.submit(timed, work, *arguments, pure=False)

    def submit_own_code(self, work: Callable[..., Any], *arguments: Any) -> Any:
        return self._client.submit(_beside_copies, self._copies, work, *arguments, pure=False)

    def wait(self, task: Any) -> Done:
        while True:
            try:
                done = Done(*task.result(timeout=1))
            except TimeoutError:
                if not task.done():
                    self._await_workers()
                    continue
                done = Done(*task.result())
            for path, digest in done.files_read:
                self._adopt(path, digest)
            return done

    @cached_property
    def _copies(self) -> Any:
        base, names = self._own.base, self._own.so_far()
        files = {name: (base / name).read_bytes() for name in names if not Path(name).is_absolute()}
        return self.share(_Copies(self.folder, str(base), files))

    def _adopt(self, path: str, digest: str) -> None:
        """Record a file that a worker read from its own disk, or raise if this machine's differs."""
        if not (Path(path).is_file() and is_unchanged(Path(path), digest)):
            raise ClusterError(
                f"an estimator read {path} on a worker, and this machine's file is missing or differs.",
                "Make them the same; or list it under `files`, and open it by a path from the module's own.",
            )
        self._own.watch.note(path, writes=False)

    def _await_workers(self) -> dict[str, int]:
        """Wait until the cluster has a worker, and return each worker's number of threads."""
        deadline = time.monotonic() + NO_WORKER_SECONDS
        while not (threads := self._client.nthreads()):
            if time.monotonic() > deadline:
                raise ClusterError(f"the cluster has had no worker for {NO_WORKER_SECONDS} seconds.", _AGAIN)
            time.sleep(0.2)
        return dict(threads)


@contextmanager
def cluster_workers(address: str, own: OwnFiles) -> Iterator[Workers]:
    if not find_spec("distributed"):
        raise UsageError("--scheduler needs an optional part of deliverycli.", how_to_install("cluster"))
    import distributed

    logging.getLogger("distributed").setLevel(logging.CRITICAL)
    try:
        client = distributed.Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except ValueError as error:
        raise UsageError(
            f"{address!r} is not a scheduler's address ({error}).", "Write tcp://HOST:PORT."
        ) from None
    except OSError:
        raise ClusterError(f"no Dask scheduler answered at {address}.", _AGAIN) from None
    try:
        cluster = Cluster(client, own)
        for library in ("deliverycli", *own.libraries):
            _check_version(client, library)
        yield cluster
        with suppress(OSError):  # a worker may have died, and the fits are safe by now
            client.run(_remove_copies, cluster.folder, on_error="ignore")
    except (OSError, CancelledError, distributed.KilledWorker) as error:
        raise ClusterError(f"the cluster at {address} failed: {error}", _AGAIN) from None
    finally:
        client.close(timeout=CONNECT_SECONDS)


def _check_version(client: Any, library: str) -> None:
    """Refuse a worker with another release, which could fit another model."""
    ours = metadata.version(library)
    for worker, theirs in client.run(metadata.version, library, on_error="return").items():
        if theirs != ours:
            found = f"{library} {theirs}" if isinstance(theirs, str) else f"no {library}"
            raise ClusterError(f"the worker at {worker} has {found}.", f"Install {library} {ours} on it.")


def _beside_copies(copies: _Copies, work: Callable[..., Any], *arguments: Any) -> Done:
    """On a worker: runs the user's code from this command's own copy, so never from an earlier one."""
    from distributed import get_worker

    root = Path(get_worker().local_directory, copies.folder)
    base = root.joinpath(*["up"] * max((Path(name).parts.count("..") for name in copies.files), default=0))
    with _copying:
        if not root.exists():
            base.mkdir(parents=True)
            for name, content in copies.files.items():
                (base / name).parent.mkdir(parents=True, exist_ok=True)
                (base / name).write_bytes(content)
    with FileWatch(Path(copies.original), ignored=root) as watch:
        done = timed(work, *arguments, base)
    read = tuple((path, file_sha256(file)) for path, file in watch.files_read().items())
    return done._replace(files_read=read)


def _remove_copies(folder: str, dask_worker: Any) -> None:
    shutil.rmtree(Path(dask_worker.local_directory, folder), ignore_errors=True)
