"""A finding is one line of what a check reports."""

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
    """Run the check and return its findings. An error in the check becomes a fault, and stops no other check."""
    findings: list[Finding] = []
    try:
        findings.extend(check())
    except Exception as error:
        # Its words could quote a secret.
        detail = f"The check broke ({type(error).__name__})."
        findings.append(Finding(name, Status.FAULT, detail, "Fix the other faults, then run this again."))
    return findings
