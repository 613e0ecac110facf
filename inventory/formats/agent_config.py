"""Reads the hosts of an agent-config, which OpenShift's agent-based installer takes. It names no BMCs."""

from inventory.formats.collector import Collector, Draft
from inventory.formats.documents import Mapping, find, find_list
from inventory.formats.nmstate import set_from_nmstate


def read_agent_config(document: Mapping, collector: Collector) -> None:
    collector.recognise("agent-config")
    try:
        if not (hosts := find_list(document, "hosts")):
            raise ValueError("This agent-config lists no hosts. List them under hosts, or import a file that has them.")
    except ValueError as error:
        collector.error(document.where, str(error))
    else:
        collector.add_entries(hosts, document.where, _read_host)


def _read_host(host: Mapping, draft: Draft) -> None:
    nics = find_list(host, "interfaces")
    draft.name_is_optional = True
    draft.set(
        name=find(host, "hostname"),
        role=find(host, "role"),
        root_device=find(host, "rootDeviceHints"),
        boot_mac=find(nics[0], "macAddress") if nics else None,
        network_config=find(host, "networkConfig"),
    )
    set_from_nmstate(draft, "networkConfig", find(host, "networkConfig"), nics)
