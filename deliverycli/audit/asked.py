"""The checks that stop a study at a question, each with the flag and the lines for either answer."""

from deliverycli.audit.doubts import both_answers, flags_for
from deliverycli.audit.evidence import Evidence, Findings, NothingToJudge, finding
from deliverycli.wording import listing


def open_questions(evidence: Evidence) -> Findings:
    protocol = evidence.protocol
    if not protocol.answers or not protocol.answers.open:
        return
    for pending in filter(protocol.is_careful_about, protocol.answers.open):
        careful, plain = flags_for(protocol, pending)
        yield finding(
            "error",
            pending.columns,
            pending.ask or f"The question about {listing(pending.columns)} has no answer yet.",
            both_answers(pending.kind, pending.columns, careful, plain, is_drafted=True),
        )


def target_leak(evidence: Evidence) -> Findings:
    evidence.require_rows()
    if not evidence.inquiry.suspects:
        raise NothingToJudge("no candidate reads a column that could leak")
    return _asked(evidence, "target_leak")


def derived_from_target(evidence: Evidence) -> Findings:
    evidence.require_learnable()
    return _asked(evidence, "derived_from_target")


def hidden_groups(evidence: Evidence) -> Findings:
    evidence.require_learnable()
    return _asked(evidence, "hidden_groups")


def hidden_time_order(evidence: Evidence) -> Findings:
    if evidence.protocol.time:
        raise NothingToJudge(f"the split already follows {evidence.protocol.time}")
    evidence.require_learnable()
    return _asked(evidence, "hidden_time_order")


def near_copies(evidence: Evidence) -> Findings:
    evidence.require_learnable()
    if not evidence.inquiry.may_have_copies:
        raise NothingToJudge("a series, or rows drawn afresh, will have the same look-alikes in new rows")
    return _asked(evidence, "near_copies")


def close_neighbours(evidence: Evidence) -> Findings:
    if evidence.summary.method == "simulation":
        raise NothingToJudge("rows drawn afresh have the neighbours that new rows will have")
    evidence.require_learnable()
    return _asked(evidence, "close_neighbours")


def _asked(evidence: Evidence, check: str) -> Findings:
    """The check's questions: an error if one is open, and otherwise a note."""
    accepted = evidence.protocol.audit.accept
    for doubt in evidence.inquiry.doubts:
        if doubt.checks[:1] == (check,) and (question := doubt.question):
            remedy = both_answers(question.kind, question.columns, question.careful, question.plain)
            found = finding("error" if question.open else "note", question.columns, question.text, remedy)
            excuse = next((accepted[name] for name in doubt.checks if name in accepted), None)
            yield found.model_copy(update={"accepted": excuse})
