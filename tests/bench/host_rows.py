"""Writes the large fleet's hosts straight into PostgreSQL: one site's through the models, and the rest as copies."""

import json

from django.db import connection
from django.utils import timezone

from deploy.lab.hardware import Hardware
from deploy.lab.plan import MachinePlan
from inventory.base.encryption import seal
from inventory.machine.hardware import normal_hardware
from inventory.models import FailureDomain, Host, HostArchive, Ironic, Reading, Site
from inventory.services.hosts.snapshots import digest_of
from tests.bench.site_names import macs_of, marks, renamed, serial_of, site_name, site_number, uuid_of

HOSTS_A_RACK = 25
# Of every ten hosts: the state, the node's, and the power.
MIX = (
    7 * [("provisioned", "active", "on")]
    + 2 * [("available", "available", "off")]
    + [("enrolled", "manageable", "off")]
)
_MARKED_FIELDS = ("id", "host", "name", "node_uuid", "boot_mac", "macs", "serial", "hardware", "conductor")


def add_ironic(site, url, **fields):
    """Add a site and its Ironic as rows."""
    place = Site.objects.create(name=site_name(site))
    return Ironic.objects.create(name=f"{place}-1", site=place, url=url, **fields)


def add_hosts(ironic, numbers):
    """Add hosts to an Ironic whose site has a `site_name`, and return them."""
    racks = {
        rack: FailureDomain.objects.get_or_create(site=ironic.site, name=f"rack-{rack:02}")[0]
        for rack in {number // HOSTS_A_RACK for number in numbers}
    }
    hosts = [_host(ironic, racks[number // HOSTS_A_RACK], number) for number in numbers]
    return Host.objects.bulk_create(hosts, batch_size=200)


def add_empty_readings(hosts):
    """Store what the observer would read of `fake-hardware` nodes in its first minutes, and then once a day."""
    Reading.objects.bulk_create((Reading(host=host, checked_at=timezone.now()) for host in hosts), batch_size=500)


def copy_hosts(source, target):
    """Give `target`, which has no host yet, a copy of each host of the Ironic `source`, with its reading."""
    FailureDomain.objects.bulk_create(
        FailureDomain(site=target.site, name=rack.name) for rack in source.site.failure_domains.all()
    )
    rack = (
        "(SELECT new.id FROM inventory_failuredomain old JOIN inventory_failuredomain new USING (name) "
        f"WHERE old.id = failure_domain_id AND new.site_id = {target.site_id})"
    )
    own = {"site": str(target.site_id), "ironic": str(target.pk), "failure_domain": rack}
    _copy_rows(Host, f"ironic_id = {source.pk}", source, target, own)
    _copy_rows(Reading, f"host_id IN (SELECT id FROM inventory_host WHERE ironic_id = {source.pk})", source, target, {})


def copy_snapshots(source, targets):
    """Give the copies of the hosts of `source` the snapshots that a first sweep would store, one commit for each."""
    archives = HostArchive.objects.filter(host__ironic=source)
    text = json.dumps([(str(archive.pk), archive.snapshot, archive.needs) for archive in archives])
    columns = "host_id, snapshot_sealed, snapshot_digest, needs, baselines, latest_hardware, deployment_sealed"
    with connection.cursor() as cursor, cursor.copy(f"COPY inventory_hostarchive ({columns}) FROM STDIN") as copy:
        for target in targets:
            for host, snapshot, needs in json.loads(renamed(text, site_number(source.name), site_number(target.name))):
                copy.write_row((host, seal(snapshot), digest_of(snapshot), json.dumps(needs), "{}", "{}", ""))


def _copy_rows(model, condition, source, target, own):
    def value_of(field):
        if field.name not in _MARKED_FIELDS:
            return own.get(field.name, f'"{field.column}"')
        text = f'"{field.column}"::text'
        for old, new in zip(marks(site_number(source.name)), marks(site_number(target.name)), strict=True):
            text = f"replace({text}, '{old}', '{new}')"
        return f"{text}::{field.db_type(connection)}"

    table, fields = model._meta.db_table, [field for field in model._meta.concrete_fields if not field.generated]
    columns, values = ", ".join(f'"{field.column}"' for field in fields), ", ".join(map(value_of, fields))
    with connection.cursor() as cursor:
        cursor.execute(f"INSERT INTO {table} ({columns}) SELECT {values} FROM {table} WHERE {condition}")


def _host(ironic, rack, number):
    site = site_number(ironic.name)
    name = f"{ironic.site.name}-r{number // HOSTS_A_RACK:02}-{number % HOSTS_A_RACK:02}"
    machine = Hardware(MachinePlan(name, ironic.site.name, rack.name))
    machine.macs, machine.serial = macs_of(site, number), serial_of(site, number)
    machine.boot_mac = machine.macs[0]
    state, node_state, power = MIX[number % len(MIX)]
    return Host(
        id=uuid_of("host", site, number),
        name=name,
        site=ironic.site,
        failure_domain=rack,
        ironic=ironic,
        node_uuid=uuid_of("node", site, number),
        epoch=1,
        last_epoch=1,
        node_has_password=False,
        state=state,
        node_state=node_state,
        power=power,
        boot_mac=machine.boot_mac,
        macs=machine.macs,
        serial=machine.serial,
        hardware=normal_hardware({"inventory": machine.inventory("uefi", True)}),
        inspected_at=timezone.now(),
    )
