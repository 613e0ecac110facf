"""Tells what a YAML or JSON document is, by its shape."""

from typing import Any

from inventory.formats import kubernetes, netbox, openstack
from inventory.formats.agent_config import read_agent_config
from inventory.formats.collector import Collector, Draft
from inventory.formats.columns import Columns, columns_of, fields_named, fill
from inventory.formats.documents import Mapping, find_list
from inventory.formats.install_config import read_install_config
from inventory.formats.records import Unreadable


def read_documents(documents: list[Any], collector: Collector) -> bool:
    """Read the documents' hosts into the collector. Return False if no document is of a known format."""
    objects, unknown = [], []
    own = _OwnHosts(collector)
    for number, document in enumerate(documents, 1):
        where = document.where if isinstance(document, Mapping) else f"document {number}"
        try:
            if kubernetes.is_object(document):
                objects.append(document)
            elif isinstance(document, list) and any(map(kubernetes.is_object, document)):
                objects.append(_as_list_object(document))
            elif not _read_document(document, where, own, collector):
                unknown.append(where)
        except ValueError as error:
            raise Unreadable(where, str(error)) from None
    if len(unknown) == len(documents):
        return False
    kubernetes.read_objects(objects, collector)
    for where in unknown:
        collector.error(where, "This document is of no format that Ironyard reads. Add its kind, or remove it.")
    return True


def _as_list_object(items: list[Any]) -> Mapping:
    wrapper = Mapping(kind="List", items=items)
    wrapper.line = next(item.line for item in items if isinstance(item, Mapping))
    return wrapper


def _read_document(document: Any, where: str, own: "_OwnHosts", collector: Collector) -> bool:
    if isinstance(document, list):
        if any(openstack.is_tripleo_node(entry) or openstack.is_ironic_node(entry) for entry in document):
            openstack.read_nodes(document, where, collector)
        elif not document or any(map(_is_own_host, document)):
            own.read(document, where)
        else:
            return False
    elif not isinstance(document, Mapping):
        return False
    elif _is_agent_inventory(document):
        raise Unreadable(
            where,
            "This is the agent's hardware inventory of one machine, not an inventory file. "
            "Boot the machine so that an Ironic discovers it, or list it in a CSV file.",
        )
    elif any(map(openstack.is_ironic_node, document.values())):
        openstack.read_bifrost(document, collector)
    elif "platform" in document or "baseDomain" in document:
        read_install_config(document, collector)
    elif "rendezvousIP" in document:
        read_agent_config(document, collector)
    elif "nodes" in document or "chassis" in document:
        openstack.read_nodes(document, where, collector)
    elif "hosts" in document or "results" in document:
        entries = find_list(document, "hosts") + find_list(document, "results")
        if document.get("next") or document.get("previous"):
            way = "Import the other pages too" if any(map(netbox.is_device, entries)) else "Use `ironyard export`"
            collector.warn(where, f"This is one page of a longer list. {way} to have every host.")
        own.read(entries, where)
    elif _is_own_host(document) and len(fields_named(list(document))) > 1:
        own.read([document], where)
    else:
        return False
    return True


def _is_own_host(entry: Any) -> bool:
    return isinstance(entry, Mapping) and "name" in fields_named(list(entry))


def _is_agent_inventory(document: Mapping) -> bool:
    inventory = document.get("inventory", document)
    return isinstance(inventory, dict) and "interfaces" in inventory and ("cpu" in inventory or "disks" in inventory)


class _OwnHosts:
    """Reads mappings of Ironyard's own fields, as its export and its API give them, and NetBox's devices."""

    def __init__(self, collector: Collector) -> None:
        self._collector = collector
        self._columns: dict[tuple[str, ...], Columns] = {}

    def read(self, entries: list[Any], where: str) -> None:
        self._collector.recognise("netbox" if any(map(netbox.is_device, entries)) else "ironyard")
        self._collector.add_entries(entries, where, self._host)

    def _host(self, entry: Mapping, draft: Draft) -> None:
        given: dict[str, Any] = entry
        if netbox.is_device(entry):
            netbox.warn_of_custom_fields(entry, self._collector)
            given = netbox.device_values(entry)
        keys = tuple(given)
        if keys not in self._columns:
            self._columns[keys] = columns_of(keys, entry.where, self._collector)
        columns = self._columns[keys]
        values = {field: given[keys[position]] for field, position in columns.positions.items()}
        fill(draft, values, columns, self._collector)
        draft.keep_verbatim(entry.get("verbatim"))
