"""What a judge's trust makes of its counts in a run."""

from collections.abc import Mapping

from evalconf.core.trust import Measured, Trust, Unmeasured
from evalconf.judges.confusion import Confusion
from evalconf.stats.correction import Corrected, corrected
from evalconf.stats.proportions import fail_rate


def corrected_rate(trust: Measured, counts: Mapping[str, int]) -> Corrected:
    """The true failure rate behind a judge's counts."""
    measured = Confusion(trust.tp, trust.fn, trust.fp, trust.tn)
    return corrected(fail_rate(counts), measured.tpr, measured.tnr)


def trust_sentences(judge: str, trust: Trust, counts: Mapping[str, int]) -> list[str]:
    """An audit of the run itself goes before a correction by the sealed pile."""
    raw = f"raw failure rate {fail_rate(counts)}"
    if isinstance(trust, Unmeasured):
        unmeasured = f"{judge} is unmeasured ({trust.reason}): `evalconf judge measure {judge}`"
        return [unmeasured, *[f"{raw}; {trust.audit}"] * bool(trust.audit)]
    measured = Confusion(trust.tp, trust.fn, trust.fp, trust.tn)
    return [
        f"{judge} is {trust.word}",
        f"catches {measured.tpr} of failures, passes {measured.tnr} of good drafts",
        f"{raw}; {trust.audit or corrected_rate(trust, counts)}",
        *([trust.caveat] if trust.caveat and not trust.audit else []),
    ]
