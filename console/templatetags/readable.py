"""These filters format times, sizes and ids. `static/js/clock.js` keeps the times current, in the same words."""

import json
import re
from datetime import UTC, datetime

from django import template
from django.utils import timezone
from django.utils.html import format_html
from django.utils.safestring import SafeString

from inventory.base.error_causes import plain_cause
from inventory.models import Batch, Operation, Rollout
from inventory.policy.actions import ACTIONS
from inventory.policy.kinds import Action

register = template.Library()
register.filter(plain_cause)

_UNITS = (("d", 86400), ("h", 3600), ("min", 60), ("s", 1))
_UUID = re.compile(r"\b([0-9a-f]{8})(-[0-9a-f]{4}){3}-[0-9a-f]{12}\b")


def _span(seconds: float, parts: int) -> str:
    left = max(int(seconds), 0)
    words: list[str] = []
    for unit, size in [(unit, size) for unit, size in _UNITS if size <= max(left, 1)][:parts]:
        count, left = divmod(left, size)
        if count or not words:
            words.append(f"{count} {unit}")
    return " ".join(words)


@register.filter
def exact(moment: datetime | None) -> str:
    return f"{moment.astimezone(UTC):%Y-%m-%d %H:%M:%S} UTC" if moment else ""


@register.filter
def parsed_time(text: str | None) -> datetime | None:
    return datetime.fromisoformat(text) if text else None


@register.simple_tag
def relative(moment: datetime | None) -> str:
    if not moment:
        return "never"
    age = (timezone.now() - moment).total_seconds()
    words = "just now" if abs(age) < 5 else f"{_span(age, 1)} ago" if age > 0 else f"in {_span(-age, 2)}"
    return _clock("relative", moment, words)


@register.simple_tag
def duration(start: datetime | None, end: datetime | None) -> str:
    """Format the time from `start` to `end`. With no end, the page goes on counting."""
    if not start:
        return ""
    words = _span(((end or timezone.now()) - start).total_seconds(), 2)
    if not end:
        return _clock("elapsed", start, words)
    return "<1 s" if words == "0 s" else words


@register.filter
def in_units(seconds: int) -> str:
    return _span(seconds, 2)


def _clock(kind: str, moment: datetime, words: str) -> SafeString:
    stamp = moment.isoformat(timespec="milliseconds")
    return format_html('<time data-clock="{}" datetime="{}" title="{}">{}</time>', kind, stamp, exact(moment), words)


@register.filter
def short_ids(text: object) -> str:
    return _UUID.sub(r"\1", str(text))


@register.filter
def disk_size(size_bytes: int | None) -> str:
    """Format a size in powers of ten, as on a disk's label."""
    if not size_bytes:
        return ""
    return f"{size_bytes / 1e12:.3g} TB" if size_bytes >= 999.5e9 else f"{size_bytes / 1e9:.3g} GB"


@register.filter
def memory_size(mebibytes: int | None) -> str:
    if not mebibytes:
        return ""
    return f"{mebibytes / 2**20:.4g} TiB" if mebibytes >= 2**20 else f"{mebibytes / 1024:.4g} GiB"


@register.filter
def link_speed(megabits: int | None) -> str:
    if not megabits:
        return ""
    return f"{megabits / 1000:g} Gb/s" if megabits >= 1000 else f"{megabits} Mb/s"


@register.filter
def action_title(kind: str) -> str:
    return ACTIONS[kind].title


@register.filter
def action_of(kind: str) -> Action:
    return ACTIONS[kind]


@register.filter
def full_title(request: Operation | Batch | Rollout) -> str:
    return ACTIONS[request.kind].title_for(request.params)


@register.filter
def filled_with(words: str, subject: str) -> str:
    return words.format(subject)


@register.filter
def yes_or_no(word: str) -> str:
    return {"true": "yes", "1": "yes", "false": "no", "0": "no"}.get(word.lower(), word)


@register.filter
def as_text(value: object) -> str:
    if value in (None, "", {}, []):
        return "(none)"
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


@register.filter
def spaced(name: str) -> str:
    return name.replace("_", " ")


@register.filter
def pairs(mapping: dict[str, str]) -> list[tuple[str, str]]:
    """Return the mapping's sorted items. In a template, `.items` would find a key of that name first."""
    return sorted(mapping.items())


@register.filter
def short_quotes(text: str) -> str:
    """Shorten what Ironic said, and keep our own advice after it."""
    return re.sub(r'(?<=: ")(.{80}).{20,}(.{110})(?=")', r"\1 … \2", text, flags=re.S)


@register.filter
def cause_first(detail: str) -> str:
    """Return an error's cause if that is known, or else its text, for a place that has room for one line."""
    return plain_cause(detail) or detail
