"""The test results in a study's folder, current or kept, and the ledger's entries that came with them."""

from deliverycli.ledger.entries import Entry, damaged, decode
from deliverycli.ledger.records import Claim
from deliverycli.seal.records import CLAIM_ENTRY, RESULT_ENTRY
from deliverycli.store.chain import Chain
from deliverycli.store.steps import Step
from deliverycli.store.study import Study


def scored_chains(study: Study) -> list[Chain]:
    """The study's chains whose test step is intact, stale or not; oldest first."""
    chains = (*study.kept, study.chain)
    return [chain for chain in chains if chain.alone(Step.TEST).state in ("done", "stale")]


def entries_in(chain: Chain) -> list[Entry]:
    """The claim's entry, and the result's."""
    names = (CLAIM_ENTRY, RESULT_ENTRY)
    return [decode(chain.read(Step.TEST, name), str(chain.root / Step.TEST / name)) for name in names]


def claim_in(chain: Chain) -> Claim:
    claim = entries_in(chain)[0].body
    if not isinstance(claim, Claim):
        raise damaged(f"{chain.root / Step.TEST / CLAIM_ENTRY} is no claim")
    return claim


def kept_entries(study: Study) -> list[Entry]:
    return [entry for chain in scored_chains(study) for entry in entries_in(chain)]
