"""A link beside other words is underlined. axe may take a font for that difference, so this reads the style itself."""

from tests.support.builders import fleet
from tests.support.builders.restored import answers, node_of, placed, restore_now
from tests.support.builders.shown_clusters import free_hosts, running

PLAIN_LINKS = """[...document.querySelectorAll("#what-if a, #report a:not(.button), .notice > a")]
    .map(link => [link.innerText, getComputedStyle(link).textDecorationLine])"""


def test_links_inside_text_are_underlined(visit, page):
    free_hosts()
    running()
    old, new = fleet.make_ironic("ams-2"), fleet.make_ironic("ams-3")
    moved, other, changed = (
        placed("db-1", old),
        placed("db-2", old),
        placed("db-3", new, "available", power="on", node_state="active"),
    )
    restore_now()
    answers(old)
    answers(new, node_of(moved, 2), node_of(other, 2), node_of(changed, 1))

    for path in ("/clusters/edge/?lose=failure_domain:ams/rack-1", "/restore/"):
        visit(path)
        links = dict(page.evaluate(PLAIN_LINKS))
        assert set(links.values()) == {"underline"}, links
