"""A ledger on a branch of a git remote, where the push is the lock.

All work is done in a bare repository of our own, the cache. Git reads the user's configuration there as it
does anywhere. The user's checkout only lends its remote, its credentials and the user's identity.
"""

import io
import os
import re
import subprocess
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

from deliverycli.errors import LedgerError
from deliverycli.ledger.folder import as_ledger_error, expanded
from deliverycli.store.manifest import sha256
from deliverycli.wording import redacted

BRANCH = "deliverycli-ledger"
TIMEOUT_SECONDS = 300

GitConfig = list[tuple[str, str]]

_REMOTE = "deliverycli"
_THEIRS = f"refs/heads/{BRANCH}"  # the ledger, at the remote
_OURS = f"refs/remotes/{_REMOTE}/{BRANCH}"  # the cache's copy of it
_OFFERED = "refs/heads/offered"  # the commit that is about to be pushed
_HASHES = {40: "sha1", 64: "sha256"}  # by the length of an object's name
_OVERRIDES = {
    f"remote.{_REMOTE}.fetch": f"+{_THEIRS}:{_OURS}",
    "core.hooksPath": os.devnull,
    "gc.auto": "0",
    "maintenance.auto": "false",
    "core.compression": "0",  # keys do not compress
    "protocol.ext.allow": "never",  # a protocol file must not name a program to run
}
# What git needs in order to reach a remote: in general, and in the remote's own section.
_TRANSPORT = re.compile(r"(http|credential|url|ssh|protocol)\.|core\.(sshcommand|askpass|gitproxy)$")
_REMOTE_OPTIONS = ("proxy", "proxyauthmethod", "uploadpack", "receivepack", "serveroption", "vcs")
# A hook or a CI job may point these at the user's checkout.
_CHECKOUT_VARIABLES = re.compile(
    r"GIT_(DIR|WORK_TREE|COMMON_DIR|INDEX_FILE|NAMESPACE|\w*OBJECT_DIRECTOR\w+|SHALLOW_FILE|QUARANTINE_PATH)"
)


class GitBranch:
    def __init__(self, declared: str, base: Path, caches: Path) -> None:
        """`declared` is the name of a remote in the checkout around `base`, or an address.

        Read and write it only under the lock that guards `caches`.
        """
        self._base = base
        self._checkout_config = _config("-C", str(base))
        self._remote = _find_remote(declared, base, self._checkout_config)
        self.label = f"git {redacted(declared)}"
        self.address = redacted(dict(self._remote)["url"])
        self._caches = caches / sha256(os.fsencode(self.address))[:16]
        self._ready: set[Path] = set()
        self._hash = "sha1"
        self._heads: dict[str, str] = {}
        self._tip = ""
        self._blobs: dict[str, str] = {}

    def names(self) -> list[str]:
        heads = [line.split() for line in self._git("reach", "ls-remote", "--heads", _REMOTE).splitlines()]
        self._heads = {os.fsdecode(ref): commit.decode() for commit, ref in heads}
        if heads:
            self._hash = _HASHES[len(heads[0][0])]
        self._tip = self._heads.get(_THEIRS, "")
        if self._tip and self._tip != self._fetched_tip():
            self._git("reach", "fetch", "--quiet", "--no-tags", _REMOTE)
            self._tip = self._fetched_tip()
        listed = self._git("read", "ls-tree", "-z", self._tip) if self._tip else b""
        files = (line.split(maxsplit=3) for line in os.fsdecode(listed).split("\0") if line)
        self._blobs = {fields[-1]: fields[2] for fields in files if fields[1] == "blob"}
        return list(self._blobs)

    def load(self, names: list[str]) -> list[bytes]:
        wanted = "".join(f"{self._blobs[name]}\n" for name in names).encode()
        output = io.BytesIO(self._git("read", "cat-file", "--batch=%(objectsize)", stdin=wanted))
        try:
            return [output.read(int(output.readline()) + 1)[:-1] for _ in names]
        except ValueError:
            raise LedgerError(
                f"the cache of {self.label} is damaged.", f"Delete {self._cache}, and run again."
            ) from None

    def offer(self, name: str, content: bytes) -> None:
        # A remote without branches does not show which hash it uses, and refuses the other.
        errors = []
        for attempt in [self._hash] if self._heads else _HASHES.values():
            self._hash = attempt
            try:
                return self._commit_and_push(name, content)
            except LedgerError as error:
                errors.append(error)
        raise min(errors, key=lambda error: "hash algorithm" in error.message)

    def _commit_and_push(self, name: str, content: bytes) -> None:
        message = f"Add entry {name} [skip ci]\n"
        commit = [f"reset {_OFFERED}", f"commit {_OFFERED}", *self._identity]
        commit += [f"data {len(message)}", message]
        if self._tip:
            commit.append(f"from {self._tip}")
        commit += [f"M 100644 inline {name}", f"data {len(content)}\n"]
        stream = os.fsencode("\n".join(commit)) + content + b"\ndone\n"
        self._git(
            "write to", "fast-import", "--quiet", "--force", "--done", "--date-format=now", stdin=stream
        )
        lease = f"--force-with-lease={_THEIRS}:{self._tip}"
        self._git("write to", "push", "--quiet", lease, _REMOTE, f"{_OFFERED}:{_THEIRS}")

    def _fetched_tip(self) -> str:
        return self._git("read", "for-each-ref", "--format=%(objectname)", _OURS).decode().strip()

    @cached_property
    def _identity(self) -> list[str]:
        """The author and committer lines of whoever would commit in the checkout. CI may have nobody."""
        author, committer = (
            _output("-C", str(self._base), "var", f"GIT_{role}_IDENT").rpartition(">")[0]
            for role in ("AUTHOR", "COMMITTER")
        )
        known = committer or author or "deliverycli <"
        return [f"author {author or known}> now", f"committer {known}> now"]

    @property
    def _cache(self) -> Path:
        return self._caches.with_suffix(f".{self._hash}")

    @cached_property
    def _added_config(self) -> GitConfig:
        own = [*((f"remote.{_REMOTE}.{key}", value) for key, value in self._remote), *_OVERRIDES.items()]
        lent = _not_yet_read(self._checkout_config, _config(f"--git-dir={self._cache}", added=own))
        return [*(setting for setting in lent if _TRANSPORT.match(setting[0])), *own]

    def _prepare_cache(self) -> None:
        with as_ledger_error("prepare", self._cache):
            self._cache.mkdir(parents=True, exist_ok=True)
            # Our own lock is held, so any lock of git's was left by a killed command.
            for stale in (*self._cache.glob("*.lock"), *self._cache.glob("ref*/**/*.lock")):
                stale.unlink(missing_ok=True)
        _run("init", "--bare", "--template=", f"--object-format={self._hash}", str(self._cache), added=[])
        self._ready.add(self._cache)

    def _git(self, action: str, *arguments: str, stdin: bytes = b"") -> bytes:
        if self._cache not in self._ready:
            self._prepare_cache()
        done = _run(f"--git-dir={self._cache}", *arguments, stdin=stdin, added=self._added_config)
        if done.returncode:
            said = filter(str.strip, redacted(done.stderr.decode(errors="replace")).splitlines())
            raise LedgerError(
                "\n  ".join([f"cannot {action} the ledger at {self.address}.", *list(said)[:4]]),
                f"Check the address, the network and your right to the branch {BRANCH}; then run again.",
            )
        return done.stdout


def _find_remote(declared: str, base: Path, config: GitConfig) -> GitConfig:
    """The remote's section, with one address to read and at most one to write: a lock has one place."""

    def values(key: str) -> list[str]:
        return [value for name, value in config if name == f"remote.{declared}.{key}"]

    options = [(key, value) for key in _REMOTE_OPTIONS for value in values(key)]
    if values("url"):
        top = base / _output("-C", str(base), "rev-parse", "--show-cdup").strip()
        return [(key, _absolute(values(key)[0], top)) for key in ("url", "pushurl") if values(key)] + options
    if re.fullmatch(r"\w[\w-]*", declared) and not (base / declared).exists():
        raise LedgerError(
            f"no checkout around {base.resolve()} has the ledger's git remote {declared!r}.",
            "Work in a clone that git trusts (see `git remote -v`), or give the remote's address.",
        )
    return [("url", _absolute(declared, base))]


def _absolute(address: str, base: Path) -> str:
    is_remote = re.match(r"[^/\\]{2,}:", address)  # https://host/path or host:path, but not C:\path
    return address if is_remote else str((base / expanded(address)).resolve())


def _config(*place: str, added: GitConfig | None = None) -> GitConfig:
    """All that git reads in a repository, in order. A key without a value is true."""
    lines = _output(*place, "config", "--list", "-z", added=added).split("\0")
    parts = (line.partition("\n") for line in lines if line)
    return [(key, value if has_value else "true") for key, has_value, value in parts]


def _not_yet_read(config: GitConfig, already_read: GitConfig) -> Iterator[tuple[str, str]]:
    """The settings that git has not read already, since a header given twice would be sent twice."""
    read = defaultdict(list)
    for key, value in already_read:
        read[key].append(value)
    for key, value in config:
        if read[key][:1] == [value]:
            del read[key][0]
        else:
            read[key].clear()
            yield key, value


def _output(*arguments: str, added: GitConfig | None = None) -> str:
    return os.fsdecode(_run(*arguments, added=added).stdout)


def _run(
    *arguments: str, stdin: bytes = b"", added: GitConfig | None = None
) -> subprocess.CompletedProcess[bytes]:
    """Runs git. The `added` settings go through the environment, which hides a token from other users."""
    env = {name: value for name, value in os.environ.items() if not _CHECKOUT_VARIABLES.fullmatch(name)}
    env["GIT_TERMINAL_PROMPT"] = "0"
    if added is not None:
        env |= {"GIT_CONFIG_COUNT": str(len(added)), "GIT_CONFIG_PARAMETERS": ""}
        for place, (key, value) in enumerate(added):
            env |= {f"GIT_CONFIG_KEY_{place}": key, f"GIT_CONFIG_VALUE_{place}": value}
    try:
        return subprocess.run(
            ["git", *arguments], input=stdin, capture_output=True, env=env, timeout=TIMEOUT_SECONDS
        )
    except FileNotFoundError:
        raise LedgerError(
            "the ledger needs git, which is not installed.", "Install git 2.32 or later."
        ) from None
    except subprocess.TimeoutExpired:
        raise LedgerError(
            f"git gave no answer in {TIMEOUT_SECONDS} s.", "Check the network, and run again."
        ) from None
