from datetime import datetime, timedelta

import pytest

from inventory.base.errors import InvalidInput
from inventory.policy.rollouts.window import describe, is_open, next_opening, time_open, waiting_note
from inventory.serializers.base import validate
from inventory.serializers.rollout_options import WindowSerializer


def window(start, end, days=None, time_zone="Europe/Amsterdam"):
    return {"start": start, "end": end, "time_zone": time_zone} | ({"days": days} if days else {})


def utc(text):
    return datetime.fromisoformat(f"{text}Z")


@pytest.mark.parametrize(
    ("time", "expected"),
    [
        ("2026-01-09T02:00", False),
        ("2026-01-09T20:59", False),
        ("2026-01-09T21:00", True),
        ("2026-01-10T02:59", True),
        ("2026-01-10T03:00", False),
        ("2026-01-10T21:00", False),
        ("2026-07-10T20:00", True),
    ],
)
def test_a_window_past_midnight_belongs_to_the_day_on_which_it_starts(time, expected):
    assert is_open(window("22:00", "04:00", ["fri"]), utc(time)) is expected


# Amsterdam skips 02:00 to 03:00 on 29 March 2026, and repeats it on 25 October, both at 01:00 UTC.
@pytest.mark.parametrize(
    ("given", "now", "opens"),
    [
        (window("22:00", "04:00"), "2026-03-28T12:00", "2026-03-28T21:00"),
        (window("22:00", "04:00"), "2026-03-29T02:00", "2026-03-29T20:00"),
        (window("02:30", "05:00"), "2026-03-28T12:00", "2026-03-29T01:00"),
        (window("02:10", "02:50", ["sun"]), "2026-03-22T12:00", "2026-04-05T00:10"),
        (window("02:10", "02:50"), "2026-10-24T12:00", "2026-10-25T00:10"),
        (window("02:10", "02:50"), "2026-10-25T00:55", "2026-10-25T01:10"),
        (window("01:00", "02:30"), "2026-10-25T00:40:30", "2026-10-25T01:00"),
        (window("00:00", "00:00", ["sun"], "America/Santiago"), "2026-09-05T12:00", "2026-09-06T04:00"),
        (window("09:00", "17:00", ["mon"], "Asia/Kolkata"), "2026-01-05T11:30", "2026-01-12T03:30"),
    ],
)
def test_a_window_opens_by_the_wall_clock_also_across_a_clock_change(given, now, opens):
    assert next_opening(given, utc(now)) == utc(opens)
    assert not is_open(given, utc(opens) - timedelta(seconds=1))


def test_a_closed_window_says_when_it_opens_in_its_own_zone_and_no_window_is_always_open():
    now, given = utc("2026-07-10T12:00"), window("22:00", "04:00", ["mon", "fri"])

    assert "opens on 2026-07-10 at 22:00 (Europe/Amsterdam)" in waiting_note(given, now)
    assert describe(given) == "22:00 to 04:00 on Mon, Fri (Europe/Amsterdam)"
    assert (waiting_note({}, now), next_opening({}, now)) == ("", now)


@pytest.mark.parametrize(
    "mistake",
    [
        {"time_zone": "Amsterdam"},
        {"time_zone": "../UTC"},
        {"time_zone": "localtime"},
        {"start": "24:00"},
        {"start": "9:00"},
        {"end": "22:00"},
        {"days": []},
        {"zone": "UTC"},
    ],
)
def test_a_mistake_in_a_window_is_named(mistake):
    with pytest.raises(InvalidInput) as refused:
        validate(WindowSerializer, window("22:00", "04:00") | mistake)
    assert next(iter(mistake)) in refused.value.detail


@pytest.mark.parametrize(("days", "hours"), [(None, 10), (["fri"], 6), (["thu"], 3), (["mon"], 0)])
def test_the_time_that_a_window_was_open_follows_its_days_and_runs_past_midnight(days, hours):
    was_open = time_open(window("22:00", "04:00", days), utc("2026-01-09T00:00"), utc("2026-01-10T22:00"))

    assert was_open == timedelta(hours=hours)
