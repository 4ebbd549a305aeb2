"""A custodian's word for a result: an in-toto statement, signed and checked by ssh-keygen."""

import json
import re
import subprocess
import tempfile
from collections.abc import Mapping
from datetime import UTC, datetime
from pathlib import Path

from deliverycli.errors import ChainError, UsageError
from deliverycli.seal.binding import plan_digests
from deliverycli.seal.custody.age import key_lines
from deliverycli.seal.records import ENCRYPTED, SEAL_RECORD, TestResult, headline_of
from deliverycli.store.chain import Chain
from deliverycli.store.manifest import RESULT, sha256, value_sha256
from deliverycli.store.steps import Step

STATEMENT = "statement.json"
SIGNATURE = "statement.json.sig"
NAMESPACE = "deliverycli"  # so that a signature made for anything else does not pass

_PUBLIC_KEY = re.compile(r"(?:^|\s)(?:ssh|ecdsa|sk)-\S+\s+AAAA\S+")
_SIGNERS = "Give the custodian's .pub file, or an allowed_signers file of ssh-keygen."
_RESTORE = "Ask the custodian for the study's files again, and do not rely on these."


def statement_of(chain: Chain, result: bytes) -> bytes:
    """The in-toto statement that names the model, plan, rows and `result` file by their digests."""
    data, freeze = chain.manifest(Step.DATA), chain.manifest(Step.FREEZE)
    files = {
        **{f"{Step.FREEZE}/{name}": digest for name, digest in freeze.files.items()},
        **{f"{Step.DATA}/{name}": data.files[name] for name in (ENCRYPTED, SEAL_RECORD)},
        f"{Step.TEST}/{RESULT}": sha256(result),
    }
    tested = TestResult.model_validate_json(result)
    statement = {
        "_type": "https://in-toto.io/Statement/v1",
        "subject": [{"name": name, "digest": {"sha256": digest}} for name, digest in files.items()],
        "predicateType": "urn:deliverycli:test-result:v1",
        "predicate": {
            "plan": {"sha256": value_sha256(plan_digests(chain))},
            "code": _digests(freeze.sources),
            "claim": {"sha256": tested.receipt.entry},
            "standing": tested.receipt.standing,
            "date": tested.receipt.date,
            "candidate": tested.candidate,
            "headline": headline_of(tested.evaluation).model_dump(mode="json"),
        },
    }
    return json.dumps(statement, indent=2).encode() + b"\n"


def sign(content: bytes, key_file: Path) -> bytes:
    done = _ssh_keygen("sign", "-n", NAMESPACE, "-f", str(key_file.absolute()), stdin=content)
    if done.returncode:
        raise UsageError(
            f"ssh-keygen cannot sign with {key_file}: {_said(done)}",
            "Give the private key, without a passphrase, in a file that only you may read (chmod 600).",
        )
    return done.stdout


def check_statement(chain: Chain, signers: Path | None) -> str:
    """Raises `ChainError` unless the statement is of these files, and signed by one of any `signers`."""
    files, folder = chain.manifest(Step.TEST).files, chain.root / Step.TEST
    if STATEMENT not in files or (signers and SIGNATURE not in files):
        raise ChainError(
            f"the result in {folder} is not signed.", "Only `test --key` with an SSH key signs one."
        )
    statement = chain.read(Step.TEST, STATEMENT)
    if ENCRYPTED not in chain.manifest(Step.DATA).files or statement != statement_of(
        chain, chain.read(Step.TEST, RESULT)
    ):
        raise ChainError(
            f"{folder / STATEMENT} names another model, plan, rows or result than these.", _RESTORE
        )
    if signers is None:
        return "names these files; --signers would check who signed it"
    date = chain.result(Step.TEST, TestResult).receipt.date
    return f"signed by {_signer(statement, folder / SIGNATURE, signers, date)}"


def _signer(statement: bytes, signature: Path, signers: Path, date: str) -> str:
    """The name of the one among the signers whose key was valid at the test's date, and signed."""
    allowed = _allowed_signers(signers)
    with tempfile.TemporaryDirectory() as scratch:
        (copy := Path(scratch, signers.name)).write_bytes(allowed.encode())
        given = ["-f", str(copy), "-s", str(signature.absolute())]
        if re.search("valid-(after|before)=", allowed, re.IGNORECASE):  # which older releases do not know
            moment = datetime.strptime(date, "%Y-%m-%d %H:%M UTC").replace(tzinfo=UTC).astimezone()
            given += ["-O", f"verify-time={moment:%Y%m%d%H%M}"]
        done = _ssh_keygen("find-principals", *given)
        for signer in done.stdout.decode(errors="replace").splitlines():
            done = _ssh_keygen("verify", *given, "-n", NAMESPACE, "-I", signer, stdin=statement)
            if not done.returncode:
                return signer
        done.stderr = done.stderr.replace(bytes(copy), bytes(signers))
    raise ChainError(
        f"no one in {signers} signed {signature.with_name(STATEMENT)} as it stands.\n"
        f"  ssh-keygen says: {_said(done)}",
        f"Check that {signers} has the custodian's key, valid on {date}. If so, do not rely on these.",
    )


def _allowed_signers(file: Path) -> str:
    """The file in ssh-keygen's own form. A bare public key is named after the file."""
    if not file.is_file():
        raise UsageError(f"--signers: there is no file {file}.", _SIGNERS)
    if not any(map(_PUBLIC_KEY.search, lines := key_lines(file))):
        raise UsageError(f"--signers: {file} holds no SSH public key.", _SIGNERS)
    name = re.sub(r"[^\w.@-]", "_", file.stem)
    return "".join(f"{name} {line}\n" if _PUBLIC_KEY.match(line) else f"{line}\n" for line in lines)


def _said(done: subprocess.CompletedProcess[bytes]) -> str:
    return " ".join(done.stderr.decode(errors="replace").replace("@", "").split())[:300]


def _digests(files: Mapping[str, str]) -> dict[str, dict[str, str]]:
    return {name: {"sha256": digest} for name, digest in files.items()}


def _ssh_keygen(*arguments: str, stdin: bytes = b"") -> subprocess.CompletedProcess[bytes]:
    try:
        return subprocess.run(["ssh-keygen", "-Y", *arguments], input=stdin, capture_output=True, check=False)
    except FileNotFoundError:
        raise UsageError(
            "signatures need ssh-keygen, which is not installed.", "Install OpenSSH 8.2 or later."
        ) from None
