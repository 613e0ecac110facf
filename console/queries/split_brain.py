"""The overview warns when an Ironic may still be acting on hosts that were moved away from it."""

from collections.abc import Iterator

from django.db.models import Count, Max
from django.urls import reverse

from console.queries.concern import MOST_HOSTS, Concern, Link, counted
from inventory.models import Host
from inventory.policy.access import Actor


def split_brains(actor: Actor) -> Iterator[Concern]:
    # The first condition adds nothing but the use of an index.
    hosts = actor.visible(Host.objects.all()).exclude(health_problems=[]).exclude(split_brain_at=None)
    by_ironic = hosts.values_list("split_brain_with").annotate(Count("pk"), Max("split_brain_at"))
    for name, count, latest in by_ironic.order_by("split_brain_with"):
        first = hosts.filter(split_brain_with=name).order_by("name").values_list("name", "pk")[:MOST_HOSTS]
        yield Concern(
            f"split-brain-{name}",
            "bad",
            "bolt",
            f"{name} may still be running: the power of {counted(count, 'moved host')} changes unasked",
            f"If {name} is only cut off from Ironyard, two Ironics now undo each other's power states. Stop every "
            f"process of {name}, or cut it off from the BMCs. Or restore Ironyard's link to it, and Ironyard fences "
            "its old nodes. Then check the power of these hosts:",
            Link("List them", f"{reverse('hosts')}?healthy=false"),
            latest,
            "last change",
            [Link(host, reverse("host", args=[pk])) for host, pk in first],
            count - len(first),
        )
