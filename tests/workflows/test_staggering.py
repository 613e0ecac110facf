"""Many Ironics' sweeps are spread over time, and few hold whole records at once."""

import threading
from collections import Counter
from contextlib import contextmanager

import pytest

from inventory.models import Ironic
from tests.support.waiting import wait_for
from workflows.ironic.client import IronicClient
from workflows.ironic.errors import Unavailable
from workflows.observer import sweep
from workflows.runtime.leases import Leases
from workflows.runtime.staggering import next_start, phase_of


def test_ironics_that_started_together_are_spread_over_the_interval():
    starts = [next_start(1000, 10, phase_of(pk)) for pk in range(1, 101)]

    each_second = Counter(int(start) for start in starts)
    assert each_second.keys() == set(range(1005, 1015)) and max(each_second.values()) <= 12


@pytest.mark.parametrize("late_by", [0, 0.25, 4])
def test_a_late_start_does_not_shift_the_next(late_by):
    due = next_start(1000, 10, phase_of(7))

    assert next_start(due + late_by, 10, phase_of(7)) == pytest.approx(due + 10)


@pytest.fixture
def asked(monkeypatch):
    """Answer for an empty Ironic, and give the kind of each listing."""
    kinds = []
    monkeypatch.setattr(IronicClient, "negotiate", lambda self: "1.96")
    monkeypatch.setattr(IronicClient, "drivers", lambda self: {"redfish": {}})
    monkeypatch.setattr(IronicClient, "conductors", lambda self: [])
    monkeypatch.setattr(IronicClient, "nodes", lambda self, fields=None: kinds.append("few" if fields else "all") or {})
    return kinds


def test_each_ironic_reads_whole_records_first_and_then_in_a_turn_of_its_own(records, asked):
    ironic, turns = records.ironic("ams-1"), []
    for phase in (0, 0.4, 0.7):
        sweeper = sweep.Sweeper(phase)
        for _ in range(7):
            sweeper.sweep(Ironic.objects.get(pk=ironic.pk))
        turns.append([poll for poll, kind in enumerate(asked[-7:]) if kind == "all"])

    assert turns == [[0, 3, 6], [0, 2, 5], [0, 1, 4]]


def test_rule_4_only_whole_records_of_an_ironic_that_answers_take_a_lease(records, asked, monkeypatch):
    @contextmanager
    def lease():
        asked.append("taken")
        yield
        asked.append("returned")

    def refuse(self):
        raise Unavailable("No answer.", may_have_acted=False)

    ironic, sweeper = records.ironic("ams-1"), sweep.Sweeper(lease=lease)
    sweeper.sweep(ironic)
    sweeper.sweep(ironic)
    monkeypatch.setattr(IronicClient, "negotiate", refuse)
    sweeper.sweep(ironic)
    sweeper.sweep(ironic)

    assert asked == ["taken", "all", "returned", "few"]


def take(leases, served, name):
    def hold():
        with leases.held():
            served.append(name)

    threading.Thread(target=hold, daemon=True).start()


def test_threads_beyond_the_limit_wait_and_are_served_in_order():
    leases, served = Leases(2, seconds=3600), []
    with leases.held():
        with leases.held():
            for number in range(1, 5):
                take(leases, served, number)
                wait_for(lambda number=number: leases.waiting == number)
            assert not served

        wait_for(lambda: served == [1, 2, 3, 4])


def test_rule_4_a_holder_that_hangs_stops_counting():
    leases, served = Leases(1, seconds=0.05), []
    with leases.held():
        take(leases, served, "next")

        wait_for(lambda: served)
