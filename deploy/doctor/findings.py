"""What a check reports."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from enum import StrEnum


class Status(StrEnum):
    OK = "ok"
    ADVICE = "advice"
    FAULT = "fault"
    # Another fault keeps it from being checked.
    SKIPPED = "skipped"


@dataclass(frozen=True)
class Finding:
    check: str
    status: Status
    detail: str
    remedy: str = ""


def guarded(name: str, check: Callable[[], Iterable[Finding]]) -> list[Finding]:
    """A check that breaks is a fault, and stops no other."""
    findings: list[Finding] = []
    try:
        findings.extend(check())
    except Exception as error:
        # Its words could quote a secret.
        detail = f"The check broke ({type(error).__name__})."
        findings.append(Finding(name, Status.FAULT, detail, "Mend the other faults, then run this again."))
    return findings
