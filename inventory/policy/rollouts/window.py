"""A change window says when a rollout may start hosts, by the wall clock of a time zone.

A window whose end is not after its start runs past midnight, and belongs to the day on which it starts. It is open
whenever the local clock shows a time inside it, so a clock change makes it an hour shorter or longer.
"""

from datetime import UTC, datetime, time, timedelta
from typing import Any
from zoneinfo import ZoneInfo

Window = dict[str, Any]

DAYS = ("mon", "tue", "wed", "thu", "fri", "sat", "sun")
_MINUTE = timedelta(minutes=1)
# A clock change may skip a weekly window altogether.
_SEARCHED_DAYS = 16
_LONGEST_CLOCK_CHANGE = timedelta(hours=2)


def is_open(window: Window, now: datetime) -> bool:
    """Return whether hosts may start at that time. An empty window is always open."""
    if not window:
        return True
    local = now.astimezone(ZoneInfo(window["time_zone"]))
    start, end = time.fromisoformat(window["start"]), time.fromisoformat(window["end"])
    days = window.get("days") or DAYS
    if local.time() >= start:
        return DAYS[local.weekday()] in days and (end <= start or local.time() < end)
    return end <= start and local.time() < end and DAYS[local.weekday() - 1] in days


def next_opening(window: Window, now: datetime) -> datetime:
    """Return the first time, from `now` on, at which the window is open."""
    if is_open(window, now):
        return now
    zone, start = ZoneInfo(window["time_zone"]), time.fromisoformat(window["start"])
    minute = now.astimezone(UTC).replace(second=0, microsecond=0)
    # A window opens at its start, or when a clock change jumps into it.
    candidates = [minute + step * _MINUTE for step in range(1, _LONGEST_CLOCK_CHANGE // _MINUTE + 1)]
    for offset in range(_SEARCHED_DAYS):
        wall = datetime.combine(now.astimezone(zone).date() + timedelta(days=offset), start, zone)
        # These differ only for a time that a clock change skips or repeats.
        first, last = sorted(wall.replace(fold=fold).astimezone(UTC) for fold in (0, 1))
        candidates += [first + step * _MINUTE for step in range((last - first) // _MINUTE + 1)]
    return next(each for each in sorted(candidates) if each > now and is_open(window, each))


def time_open(window: Window, since: datetime, until: datetime) -> timedelta:
    """Return for how long the window was open between these times, by the wall clock."""
    if not window:
        return until - since
    first, last = (each.astimezone(ZoneInfo(window["time_zone"])).replace(tzinfo=None) for each in (since, until))
    start, end = time.fromisoformat(window["start"]), time.fromisoformat(window["end"])
    total = timedelta()
    for offset in range(-1, (last.date() - first.date()).days + 1):
        day = first.date() + timedelta(days=offset)
        if DAYS[day.weekday()] in (window.get("days") or DAYS):
            opens, closes = datetime.combine(day, start), datetime.combine(day + timedelta(days=end <= start), end)
            total += max(min(closes, last) - max(opens, first), timedelta())
    return total


def describe(window: Window) -> str:
    """Return words such as "22:00 to 04:00 on Mon, Tue (Europe/Amsterdam)"."""
    if not window:
        return "any time"
    days = f" on {', '.join(day.title() for day in window['days'])}" if window.get("days") else ""
    return f"{window['start']} to {window['end']}{days} ({window['time_zone']})"


def waiting_note(window: Window, now: datetime) -> str:
    """Say when the window opens, or return "" if it is open."""
    if is_open(window, now):
        return ""
    opens = next_opening(window, now).astimezone(ZoneInfo(window["time_zone"]))
    return f"Waiting for the change window, which opens on {opens:%Y-%m-%d at %H:%M} ({window['time_zone']})."
