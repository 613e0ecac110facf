"""Another client of a lab Ironic, such as Nova or an operator's shell, which changes nodes behind Ironyard's back."""

from django.db import transaction

from inventory.models import Host
from inventory.services.hosts.host_records import lock_hosts
from tests.support.waiting import wait_for


def send(fleet, method, path, body=None, ironic="ams-1"):
    """Ironic refuses a call while one of its periodic tasks has the node locked."""

    def answered():
        reply = fleet.lab.ironics[ironic].request(method, path, body)
        assert reply.ok or "is locked" in reply.text, reply.text
        return reply.ok and [reply.json() if reply.content else None]

    return wait_for(answered, hurry=False)[0]


def change(fleet, host, ironic="ams-1", **values):
    patch = [{"op": "add", "path": f"/{path.replace('__', '/')}", "value": value} for path, value in values.items()]
    send(fleet, "PATCH", f"nodes/{host.node_uuid}", patch, ironic)


def remove(fleet, host, path):
    send(fleet, "PATCH", f"nodes/{host.node_uuid}", [{"op": "remove", "path": f"/{path}"}])


def change_running(fleet, host, **values):
    """Through the API, the interfaces of an active node change only in maintenance, which the observer would see."""
    with fleet.lab.ironics["ams-1"].database() as database:
        for column, value in values.items():
            database.execute(f"UPDATE nodes SET {column} = ? WHERE uuid = ?", [value, str(host.node_uuid)])


def as_watched(fleet, made):
    """Make the nodes of these hosts, which must be all that there are, into someone else's. Return the new hosts."""
    for host in made:
        remove(fleet, host, "extra/ironyard")
    with transaction.atomic():
        # Otherwise the observer could record a missing stamp as drift of a host that is half deleted.
        lock_hosts([host.pk for host in made])
        Host.objects.all().delete()
    return [wait_for(Host.objects.filter(node_uuid=host.node_uuid).first) for host in made]
