"""Gives whoever has the database and its key the passwords that Ironyard generated, which nothing else shows."""

from django.db import transaction

from inventory import events
from inventory.models import CredentialChange, Host, Site
from inventory.policy.access import SYSTEM
from inventory.services.hosts.bmc_credentials import changes_of_bmc


@transaction.atomic
def reveal_passwords(site_name: str, host_name: str) -> list[tuple[str, str, str]]:
    """Return a description, a user name and a password for the host's stored credentials and for each change."""
    if not (site := Site.objects.filter(name=site_name).first()):
        return []
    host = Host.objects.filter(site=site, name=host_name).first()
    last = CredentialChange.objects.filter(site=site, host_name=host_name).order_by("pk").last()
    found = [("stored", host.bmc_username, host.bmc_password)] if host and host.bmc_password_sealed else []
    for change in changes_of_bmc(known) if (known := host or (last and last.as_host())) else ():
        when = f"{change.created_at:%Y-%m-%d %H:%M}"
        found.append((f"{when} {change.state}", change.username, change.password))
        found.append((f"{when} previous", change.old_username, change.old_password))
    if found := [each for each in found if each[2]]:
        events.record(SYSTEM, "password_revealed", host or site, {"host": {"before": host_name, "after": host_name}})
    return found
