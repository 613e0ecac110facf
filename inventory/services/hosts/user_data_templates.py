"""Renders each host's own user data from the template in a request's params."""

from collections.abc import Sequence
from ipaddress import ip_interface
from typing import Any

from django.db.models import prefetch_related_objects
from rest_framework.exceptions import ValidationError

from inventory import templating
from inventory.base.errors import Conflict, InvalidInput
from inventory.machine.interfaces import address_entries
from inventory.models import Host
from inventory.policy.clusters.topology import place_of
from inventory.policy.kinds import Params
from inventory.serializers.params import USER_DATA_TEMPLATE, UserData


def rendered_params(hosts: Sequence[Host], params: Params) -> dict[Host, Params | Conflict]:
    """Return the params that take the template's place for each host, or its refusal. With no template it is empty.

    A fault that concerns no single host, such as a syntax error, raises InvalidInput.
    """
    if not (template := params.get(USER_DATA_TEMPLATE)):
        return {}
    prefetch_related_objects(hosts, "site", "failure_domain")
    try:
        outcomes = templating.render_each(template, [{"host": _facts(host)} for host in hosts])
    except templating.RenderingFailed as failure:
        raise InvalidInput({f"params.{USER_DATA_TEMPLATE}": [_general_cause(failure)]}) from None
    return {host: _checked(host, outcome) for host, outcome in zip(hosts, outcomes, strict=True)}


def _general_cause(failure: templating.RenderingFailed) -> str:
    if failure.syntax_line:
        # Jinja's own words may quote a password that happens to hold a brace.
        return f"This is not valid Jinja at line {failure.syntax_line}. Put literal braces between raw and endraw."
    return f"The hosts' user data cannot be rendered: {failure}. Simplify the template, or choose fewer hosts."


def _checked(host: Host, outcome: str | templating.RenderingFailed) -> Params | Conflict:
    if isinstance(outcome, templating.RenderingFailed):
        cause = str(outcome)
    else:
        try:
            return {"user_data": UserData().run_validation(outcome), USER_DATA_TEMPLATE: None}
        except ValidationError as error:
            cause = str(error.detail[0]).replace("This", "the result", 1).rstrip(".")  # type: ignore[index]
    detail = f"The user data template fails for {host}: {cause}. Correct the template or the host, and ask again."
    return Conflict(detail, code="template_failed")


def _facts(host: Host) -> dict[str, Any]:
    facts = {field: getattr(host, field) for field in ("name", "boot_mac", "macs", "labels", "serial", "interfaces")}
    addresses = [
        _address(interface["name"], entry)
        for interface, entry in address_entries(host.interfaces)
        if "address" in entry
    ]
    return facts | place_of(host) | {"id": str(host.pk), "addresses": addresses}


def _address(interface: str, entry: dict[str, Any]) -> dict[str, Any]:
    address = ip_interface(entry["address"])
    return {
        "interface": interface,
        "network": entry.get("network"),
        "address": str(address),
        "ip": str(address.ip),
        "prefix": address.network.prefixlen,
    }
