"""Turns a standby warm, and waits for its copies."""

from inventory.models import Ironic, StandbyMode, WarmCopy
from inventory.policy.moves.warm_copies import current_copies
from tests.support.waiting import wait_for


def keep_warm(name="ams-1", standby="ams-2"):
    Ironic.objects.filter(name=name).update(standby=Ironic.objects.get(name=standby), standby_mode=StandbyMode.WARM)


def wait_for_copies(hosts):
    """Return the hosts' copies, in the same order, once all are current."""
    __tracebackhide__ = True
    current = current_copies().filter(host__in=hosts)
    try:
        wait_for(lambda: current.count() == len(hosts), "the copies to be current")
    except AssertionError as error:
        error.add_note(str(list(WarmCopy.objects.values_list("host__name", "state", "problem"))))
        raise
    copies = WarmCopy.objects.in_bulk()
    return [copies[host.pk] for host in hosts]
