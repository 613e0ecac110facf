from django import template

from inventory.services.workers import live_workers

register = template.Library()


@register.simple_tag
def worker_running() -> bool:
    return live_workers().exists()
