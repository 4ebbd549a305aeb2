"""The entry reader, on good and bad bytes."""

import json
import random

import pytest

from deliverycli.errors import LedgerError
from deliverycli.ledger.entries import decode, decode_next, scorings
from deliverycli.ledger.folder import Folder
from deliverycli.ledger.log import Log
from deliverycli.ledger.rule import Reuse
from deliverycli.seal.reuse import Matcher
from deliverycli.seal.sealed_rows import sealed_keys
from deliverycli.store.manifest import sha256
from deliverycli.store.study import Study
from tests.ledger.world import refusal, ridge

ODD_VALUES = [None, True, -1, 0, 24, 2**64, 1e308, float("nan"), "", "AA==", "\ud800", [], [[]], [99], {}]


def signed(values):
    """An entry that holds `values`, with a digest that fits."""
    rest = json.dumps({key: value for key, value in values.items() if key != "digest"}, indent=2).encode()[1:]
    return b'{"digest": "%b",%b' % (sha256(rest).encode(), rest)


@pytest.fixture
def contents(scored, home):
    return [path.read_bytes() for path in sorted((home / "ledger").iterdir())]


def test_any_changed_byte_shows(contents):
    rng = random.Random(0)
    for _ in range(600):
        content = bytearray(original := rng.choice(contents))
        start = rng.randrange(min(len(content), rng.choice([120, 10**6])))
        content[start : start + rng.choice([0, 1, 9, 10**6])] = rng.randbytes(rng.randrange(3))
        if content != original:
            with pytest.raises(LedgerError):
                decode(bytes(content), "the entry")


def slots(value):
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from slots(value[key])


def test_an_odd_entry_with_a_true_digest_is_refused_or_judged(contents, scored):
    rng, outcomes = random.Random(0), set()
    study = Study.open(scored.protocol, scored.root / "runs")
    matcher, claim = Matcher(study, sealed_keys(study), dict), decode(contents[1], "").body
    for _ in range(800):
        values = [json.loads(content) for content in contents[1:]]
        owner, key = rng.choice(list(slots(rng.choices(values, [9, 1])[0])))
        owner[key] = rng.choice(ODD_VALUES)
        try:
            for scoring in scorings([decode(signed(entry), "the entry") for entry in values]):
                scoring.claim.procedure.differences(claim.procedure)
                outcomes.add(matcher.scored(scoring.claim).reuse)
        except LedgerError:
            outcomes.add("refused")
    assert outcomes == {"refused", Reuse.SPENT}


def test_deep_nesting_is_refused():
    rest = b'\n  "format": 1, "body": ' + b"[" * 100_000
    with pytest.raises(LedgerError, match="cannot be read"):
        decode(b'{"digest": "%b",%b' % (sha256(rest).encode(), rest), "the entry")


def test_an_entry_that_was_rewritten_whole_breaks_the_next_link(contents):
    start = decode_next(contents[0], None, "")
    values = json.loads(contents[1])
    values["body"]["study"] = "another"
    forged = decode_next(signed(values), start, "")
    with pytest.raises(LedgerError, match="does not follow"):
        decode_next(contents[2], forged, "")


def test_an_entry_that_could_not_be_read_is_never_written(contents, home):
    claim, log = decode(contents[1], "").body, Log(Folder(home / "ledger"))
    endless = claim.model_copy(
        update={"procedure": claim.procedure.model_copy(update={"tolerance": float("inf")})}
    )
    with pytest.raises(LedgerError, match="about to be written"):
        log.append(lambda _: endless)
    assert len(Log(Folder(home / "ledger")).read()) == 3


def test_a_newer_format_gets_a_clear_message(scored, home):
    (home / "ledger" / "000003.json").write_bytes(signed({"format": 4, "anything": "else"}))
    message = refusal(scored.write(candidates=ridge(1)), exit_code=5)
    assert "has format 4" in message
    assert "upgrade deliverycli" in message
