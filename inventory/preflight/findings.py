"""A finding says what one check of a deployment verified, could not check, or refuses."""

from dataclasses import dataclass

SKIP_CHECKS = "skip_checks"
PREFLIGHT_FAILED = "preflight_failed"
HOW_TO_OVERRIDE = f"If a check is wrong, skip the checks ({SKIP_CHECKS})."


@dataclass(frozen=True)
class Finding:
    text: str
    # Only a refusal has one.
    error_code: str = ""


def refused(text: str, error_code: str = PREFLIGHT_FAILED) -> Finding:
    """Return a finding that refuses the deployment. Its text gives the cause, and then the next step."""
    return Finding(text, error_code)


def not_checked(why: str) -> Finding:
    return Finding(f"Not checked: {why}")
