"""These tags draw icons and statuses. A status is an icon and a word, so colour alone never carries a meaning."""

from functools import cache
from typing import Any

from django import template
from django.utils.html import format_html
from django.utils.safestring import SafeString
from heroicons.templatetags.heroicons import heroicon_micro, heroicon_outline

from inventory.models import Operation, Step, StepState
from inventory.policy.actions import ACTIONS

register = template.Library()

# Each word's tone and icon. A word looks the same whatever it describes.
_STYLES = {
    "new": ("neutral", "plus-circle"),
    "discovered": ("violet", "viewfinder-circle"),
    "enrolled": ("teal", "link"),
    "available": ("info", "inbox"),
    "provisioned": ("good", "check-circle"),
    "failed": ("bad", "x-circle"),
    "retired": ("neutral", "archive-box"),
    "queued": ("neutral", "clock"),
    "pending": ("neutral", "ellipsis-horizontal-circle"),
    "running": ("info", "arrow-path"),
    "waiting": ("warning", "hand-raised"),
    "paused": ("warning", "pause-circle"),
    "succeeded": ("good", "check-circle"),
    "cancelled": ("neutral", "no-symbol"),
    "skipped": ("neutral", "minus-circle"),
    "up": ("good", "check-circle"),
    "degraded": ("warning", "exclamation-triangle"),
    "down": ("bad", "x-circle"),
    "on": ("good", "bolt"),
    "off": ("neutral", "bolt-slash"),
    "ok": ("good", "check-circle"),
    "warning": ("warning", "exclamation-triangle"),
    "critical": ("bad", "x-circle"),
    "compliant": ("good", "check-circle"),
    "differs": ("warning", "exclamation-triangle"),
    "held": ("warning", "pause-circle"),
    # A rollout, its waves, its hosts and the checks of its gates.
    "awaits approval": ("warning", "hand-raised"),
    "stopping": ("neutral", "no-symbol"),
    "at the gate": ("info", "shield-check"),
    "gate failed": ("bad", "shield-exclamation"),
    "soaking": ("info", "clock"),
    "draining": ("violet", "arrow-right-start-on-rectangle"),
    "returning": ("teal", "arrow-uturn-left"),
    "passed": ("good", "check-circle"),
    "not checked": ("neutral", "minus-circle"),
    # The rest of a BareMetalHost's states.
    "unmanaged": ("neutral", "minus-circle"),
    "externally provisioned": ("good", "flag"),
    **dict.fromkeys(("registering", "inspecting", "preparing", "provisioning"), ("info", "arrow-path")),
    **dict.fromkeys(("deprovisioning", "powering off before delete", "deleting"), ("warning", "arrow-path")),
}
_UNKNOWN = ("neutral", "question-mark-circle")


@register.simple_tag
@cache
def icon(name: str, large: bool = False) -> SafeString:
    draw = heroicon_outline if large else heroicon_micro
    attributes: dict[str, Any] = {"class": f"icon icon-{name}", "aria_hidden": "true"}
    return SafeString(draw(name, **attributes))


@register.simple_tag
def action_icon(kind: str) -> SafeString:
    return icon(ACTIONS[kind].icon)


@register.simple_tag
def status_icon(word: str) -> SafeString:
    return icon(_STYLES.get(word, _UNKNOWN)[1])


@register.filter
def tone(word: str) -> str:
    return _STYLES.get(word, _UNKNOWN)[0]


@register.simple_tag
def status(word: str | None, style: str = "", stale: bool = False) -> SafeString:
    """Draw a status as an icon and a word. A stale one loses its colour, so that it never seems healthy."""
    word = word or "unknown"
    colour, name = _STYLES.get(word.lower(), _UNKNOWN)
    return format_html(
        '<span class="status {} tone-{}">{}<span>{}</span></span>',
        style,
        "neutral" if stale else colour,
        icon(name),
        word[:1].upper() + word[1:],
    )


@register.filter
def current_step(operation: Operation) -> Step | None:
    return next((step for step in operation.steps.all() if step.state == StepState.RUNNING), None)


@register.filter
def step_title(step: Step | None) -> str:
    if step and step.name == "erase" and step.operation.params.get("erase") is False:
        return "Make it available, with its disks as they are"
    return step.title if step else ""
