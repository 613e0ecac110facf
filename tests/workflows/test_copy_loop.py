"""The loop that builds warm copies, against standbys that hang, refuse or fail."""

import threading

import pytest

from inventory.models import CopyState, Operation, Tombstone, WarmCopy
from inventory.services.hosts.warm_copies import drop_copies
from tests.support.builders.copied_hosts import DRIVERS, host_to_copy
from tests.support.builders.records import Records
from tests.support.proxy import HTML, Proxy, ironic_error
from tests.support.waiting import wait_for
from workflows.standby.copy_loop import CopyLoop

REFUSAL = ironic_error(400, "Not today.")


@pytest.fixture
def records(transactional_db):
    return Records()


@pytest.fixture
def loop(records, timings):
    loop = CopyLoop(timings)
    yield loop
    loop.stop(10)


@pytest.fixture
def pair(records):
    """Add an Ironic with two hosts, and a warm standby that answers each call with `answer(call)`."""
    servers = []

    def add(name, answer):
        servers.append(server := Proxy(""))
        server.meddle = answer
        records.ironic(f"{name}-standby", drivers=DRIVERS, url=server.url)
        source = records.ironic(name, drivers=DRIVERS, standby=f"{name}-standby", standby_mode="warm")
        for number in range(2):
            host_to_copy(records, source, f"{name}-{number}")
        return source, server

    yield add
    for server in servers:
        server.close()


def failed(source):
    return WarmCopy.objects.filter(host__ironic=source, state=CopyState.FAILED)


def test_rule_4_a_standby_that_hangs_holds_up_no_other_and_gets_one_call_at_a_time(pair, loop):
    answers = threading.Event()
    hung, hanging = pair("hung", lambda call: (answers.wait(60), REFUSAL)[1])
    loop.start()
    wait_for(lambda: hanging.calls)

    other, _ = pair("other", lambda call: REFUSAL)

    wait_for(lambda: failed(other).count() == 2)
    assert (len(hanging.calls), failed(hung).count()) == (1, 0)
    answers.set()
    wait_for(lambda: failed(hung).count() == 2)


@pytest.mark.timings(warm_copy_round=3600)
def test_a_standby_that_does_not_answer_is_left_until_the_next_round(pair, loop):
    source, server = pair("a", lambda call: (502, HTML))

    loop.start()

    wait_for(lambda: failed(source).exists() and not loop.running)
    assert (len(server.calls), WarmCopy.objects.count(), Tombstone.objects.count()) == (1, 1, 1)


@pytest.mark.timings(warm_copy_round=3600)
def test_rule_11_a_failover_stops_the_round_and_a_dropped_copy_gets_no_further_write(records, pair, loop):
    answers = threading.Event()
    created = (200, b'{"uuid": "any", "provision_state": "available"}')
    source, server = pair("a", lambda call: (answers.wait(60), created)[1])
    loop.start()
    wait_for(lambda: server.calls and loop.running)

    Operation.objects.filter(pk=records.request_of("failover", source).pk).update(state="running")
    drop_copies(WarmCopy.objects.all())
    answers.set()

    wait_for(lambda: not loop.running)
    assert ([call.method for call in server.writes()], WarmCopy.objects.count()) == (["POST"], 0)
