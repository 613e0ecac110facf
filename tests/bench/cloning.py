"""Gives more machines the rows that one got when it was adopted. Adopting 1,000 would take longer than moving them."""

import json
import re
import uuid

from django.core.serializers.json import DjangoJSONEncoder
from django.db import transaction
from django.db.models import OuterRef, Subquery

from inventory.models import Drift, Host, HostArchive, Ironic, WarmCopy
from inventory.policy.moves.warm_copies import current_copies, source_digest
from tests.bench.bulk import settle_database
from workflows.observer.sweep import Sweeper


def _replacing(pattern, machine, **ids):
    """A function that makes a text about `pattern` one about `machine`. Each of `ids` is an old and a new id."""
    new = {getattr(pattern, fact): getattr(machine, fact) for fact in ("name", "uuid", "serial")}
    new |= dict(zip(pattern.macs, machine.macs, strict=True)) | {str(old): str(to) for old, to in ids.values()}
    new[pattern.redfish_address().removeprefix("http://")] = machine.redfish_address().removeprefix("http://")
    old = re.compile("|".join(map(re.escape, new)))
    return lambda text: old.sub(lambda found: new[found[0]], text)


def _clone_record(record, replace):
    fields = [field for field in record._meta.concrete_fields if not field.name.endswith("_sealed")]
    values = {field.attname: getattr(record, field.attname) for field in record._meta.concrete_fields}
    cloned = json.loads(replace(json.dumps([values[field.attname] for field in fields], cls=DjangoJSONEncoder)))
    return type(record)(**values | {field.attname: value for field, value in zip(fields, cloned, strict=True)})


def _clone_node(real, node_uuid, replacements):
    def insert(table, row, replace, **own):
        row = {key: replace(value) if isinstance(value, str) else value for key, value in dict(row).items()} | own
        columns, blanks = ", ".join(f'"{column}"' for column in row), ", ".join("?" * len(row))
        return database.execute(f"INSERT INTO {table} ({columns}) VALUES ({blanks})", list(row.values())).lastrowid

    with real.database() as database:
        node = database.execute("SELECT * FROM nodes WHERE uuid = ?", [str(node_uuid)]).fetchone()
        ports = database.execute("SELECT * FROM ports WHERE node_id = ?", [node["id"]]).fetchall()
        for replace in replacements:
            node_id = insert("nodes", node, replace, id=None, reservation=None)
            for port in ports:
                # A warm copy's ports have the UUIDs of its host's.
                same_everywhere = uuid.uuid5(uuid.UUID(port["uuid"]), replace(port["address"]))
                insert("ports", port, replace, id=None, node_id=node_id, uuid=str(same_everywhere))


def clone_script_node(real, pattern, node_uuid, new_uuids):
    """`new_uuids` has a node's UUID for each machine."""
    replacements = [_replacing(pattern, machine, node=(node_uuid, new)) for machine, new in new_uuids.items()]
    _clone_node(real, node_uuid, replacements)


def clone_host(stage, pattern, machines):
    """With its node, and with its warm copy if it has one. Returns the new hosts' ids."""
    with stage.unobserved():
        host = Host.objects.get(name=pattern.name)
        replacements = [
            _replacing(pattern, machine, host=(host.pk, uuid.uuid4()), node=(host.node_uuid, uuid.uuid4()))
            for machine in machines
        ]
        with transaction.atomic():
            added = [each.pk for each in Host.objects.bulk_create(_clone_record(host, each) for each in replacements)]
            _clone_node(stage.lab.ironics[host.ironic.name], host.node_uuid, replacements)
        # The first sweep stores each node's snapshot.
        Sweeper().sweep(Ironic.objects.select_related("site").get(pk=host.ironic_id))
        if copy := current_copies().filter(host=host).first():
            WarmCopy.objects.bulk_create(_clone_record(copy, replace) for replace in replacements)
            digest = Host.objects.filter(pk=OuterRef("host")).values(digest=source_digest())
            WarmCopy.objects.filter(host__in=added).update(digest=Subquery(digest))
            _clone_node(stage.lab.ironics[copy.ironic.name], host.node_uuid, replacements)
        settle_database()
    assert HostArchive.objects.filter(host__in=added).count() == len(machines) and not Drift.objects.exists()
    return list(map(str, added))
