"""Each host's present problems, and their history."""

from inventory.models import HealthRecord, Host
from inventory.policy.health import problems_of


def note_health(host: Host) -> None:
    """Update the host's health problems, and record a change. The caller holds the host's lock, and saves it."""
    problems = problems_of(host)
    if _essence(problems) != _essence(host.health_problems):
        host.health_problems = problems
        HealthRecord.objects.create(host=host, problems=problems)


def _essence(problems: list[dict[str, str]]) -> list[tuple[str, str, str]]:
    # The words of a connection error differ from one attempt to the next.
    return [
        (each["kind"], each["severity"], "" if each["kind"] == "bmc_unreachable" else each["detail"])
        for each in problems
    ]
