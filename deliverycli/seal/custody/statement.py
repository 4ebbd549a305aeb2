"""A custodian's word for a result: an in-toto statement, signed and checked by ssh-keygen."""

import json
import subprocess
from collections.abc import Mapping
from pathlib import Path

from deliverycli.errors import ChainError, UsageError
from deliverycli.seal.binding import plan_digests
from deliverycli.seal.records import ENCRYPTED, SEAL_RECORD, TestResult, headline_of
from deliverycli.store.chain import Chain
from deliverycli.store.manifest import RESULT, sha256, value_sha256
from deliverycli.store.steps import Step

STATEMENT = "statement.json"
SIGNATURE = "statement.json.sig"
NAMESPACE = "deliverycli"  # so that a signature made for anything else does not pass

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
        said = " ".join(done.stderr.decode(errors="replace").replace("@", "").split())[:300]
        raise UsageError(
            f"ssh-keygen cannot sign with {key_file}: {said}",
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
    if not signers.is_file():
        raise UsageError(
            f"--signers: there is no file {signers}.", "Give an allowed_signers file of ssh-keygen."
        )
    given = ("-f", str(signers.absolute()), "-s", str((folder / SIGNATURE).absolute()))
    for signer in _ssh_keygen("find-principals", *given).stdout.decode(errors="replace").splitlines():
        if not _ssh_keygen("verify", *given, "-n", NAMESPACE, "-I", signer, stdin=statement).returncode:
            return f"signed by {signer}"
    raise ChainError(f"no one in {signers} signed {folder / STATEMENT} as it stands.", _RESTORE)


def _digests(files: Mapping[str, str]) -> dict[str, dict[str, str]]:
    return {name: {"sha256": digest} for name, digest in files.items()}


def _ssh_keygen(*arguments: str, stdin: bytes = b"") -> subprocess.CompletedProcess[bytes]:
    try:
        return subprocess.run(["ssh-keygen", "-Y", *arguments], input=stdin, capture_output=True, check=False)
    except FileNotFoundError:
        raise UsageError(
            "signatures need ssh-keygen, which is not installed.", "Install OpenSSH 8.2 or later."
        ) from None
