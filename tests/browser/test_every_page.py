"""Walks the URL table, so no page is missed. One whose address has parameters fails until it has a case."""

import pytest
from axe_playwright_python.sync_playwright import Axe
from django.urls import URLResolver, reverse

from console.pages.imports.import_pages import previewed
from console.pages.urls import urlpatterns
from inventory.models import Resource, SavedView
from inventory.policy.access import SYSTEM, Actor
from inventory.services.accounts import user_accounts
from inventory.services.batches import batch_requests
from inventory.services.capacity.allocations import create_allocation
from inventory.services.discovery import inbox
from inventory.services.webhooks import endpoints
from tests.support.builders import fleet, profiled
from tests.support.builders.bonded import bonded
from tests.support.builders.discovered import found, inspect_again, make_rule
from tests.support.builders.erased import erasure_of
from tests.support.builders.files import row, table
from tests.support.builders.managed import troubled_management
from tests.support.builders.shown_clusters import free_hosts, running
from tests.support.builders.shown_rollouts import after_canary, racked_hosts, rolling_reboot
from tests.support.builders.troubled_fleet import troubled_site
from tests.support.netbox import previewed_rack
from tests.support.web.clients import make_user

NOT_PAGES = {"host-by-name", "sign-out", "sso", "sso-callback", "search", "inbox-count", "worker-status"}
NOT_PAGES |= {"selector-completions", "keep-selection"}
# With these, a page shows its most.
QUERIES = {
    "rollout-start": "?selector=site%3Dlon",
    "cluster": "?lose=failure_domain:fra/rack-1",
    "cluster-scale": "?control_plane=1&workers=4",
    "cluster-delete": "?deprovision=true",
}
AXE = """async (only) => {
  // This rule is slow, and never more than moderate.
  const choice = only ? { runOnly: only } : { rules: { region: { enabled: false } } };
  const { violations } = await axe.run({ resultTypes: ["violations"], preload: false, ...choice });
  return violations
    .filter(({ impact }) => ["serious", "critical"].includes(impact))
    .map(({ id, nodes }) => `${id} at ${nodes[0].target}: ${nodes[0].failureSummary}`);
}"""


def pages(patterns=urlpatterns):
    for entry in patterns:
        if isinstance(entry, URLResolver):
            yield from pages(entry.url_patterns)
        elif entry.name not in NOT_PAGES:
            yield entry


CUT_TITLES = """[...document.querySelectorAll("thead th")]
    .filter(title => title.scrollWidth > title.clientWidth).map(title => title.innerText)"""


def fill():
    """For each page whose address has parameters, their values; by its name, or by the first word of that."""
    host, failover = troubled_site()
    image, user = fleet.make_image(), make_user("vera", "viewer")
    batch = batch_requests.request_batch(SYSTEM, {"kind": "power", "hosts": [str(host.pk)], "params": {"action": "on"}})
    token, _ = user_accounts.create_token(SYSTEM, {"user": user.username, "name": "scripts"})
    rule = make_rule(action="provision", image=image.name, erase_disks=True, match={"serial": "SN1"})
    waiting, ignored = found(host.ironic, 1), found(host.ironic, 2)
    inbox.ignore_hosts(SYSTEM, {"hosts": [str(ignored.pk)]})
    for disks in (2, 1):
        inspect_again(host, 3, disks=disks)
    content = table(row(1, name="new-1"), row(2, boot_mac="nonsense"), {"name": host.name, "labels": '{"a": "b"}'})
    upload = previewed(Actor.for_user(user_accounts.ensure_administrator()), "hosts.csv", content, "ams")
    free_hosts("fra", each=3)
    cluster = running(sites=["fra"], workers=3)
    endpoints.create_webhook(SYSTEM, {"name": "on-call", "url": "http://127.0.0.1:1/"})
    endpoints.send_test(SYSTEM, "on-call")
    profile = profiled.profile(selector="site=ams", burn_in={"cpu_seconds": 600})
    profiled.read(host, version="2.4.1", sriov="Disabled", raid=())
    rollout = after_canary(rolling_reboot(racked_hosts(2, 2, fleet.make_ironic("lon-1", "lon")), approve="canary"))
    wired = bonded(fleet.make_host("wired-1"))
    preview = previewed_rack()
    return {
        "netbox": ["racks"],
        "netbox-sync": [preview.pk],
        "netbox-apply": [preview.pk],
        "network": ["servers"],
        "host-interfaces": [wired.pk],
        "rollout": [rollout.pk],
        "rollout-control": [rollout.pk, "confirm"],
        "rollout-skip": [rollout.pk, rollout.hosts.last().subject_id],
        "rollout-start": ["rebuild"],
        "erasure": [erasure_of(host).pk],
        "view": [SavedView.objects.create(user=user_accounts.ensure_administrator(), name="Mine").pk],
        "webhook": ["on-call"],
        "allocation": [create_allocation(SYSTEM, {"name": "training", "selector": "site=fra", "count": 1}).name],
        "cluster": [cluster.name],
        "management": [troubled_management().name],
        "resource": [Resource.objects.get(name="free-1").pk],
        "import": [upload.key],
        "site": ["ams"],
        "ironic": ["ams-1"],
        "host": [host.pk],
        "host-action": [host.pk, "rebuild"],
        "host-rename": [waiting.pk],
        "ignored-let-in": [ignored.pk],
        "rule": [rule.name],
        "bulk-action": ["deprovision"],
        "operation": [failover.pk],
        "batch": [batch.pk],
        "batch-steer": [batch.pk, "cancel"],
        "image": [image.name],
        "profile": [profile.name],
        "user": [user.username],
        "token": [token.pk],
        "sign-in-link": ["used"],
    }


def faults_of(page, url):
    page.set_viewport_size({"width": 1440, "height": 900})
    page.emulate_media(color_scheme="light")
    status = page.goto(url).status
    faults = [f"status {status}"] if status != 200 and "/sign-in/used/" not in url else []
    # What is folded away is checked too.
    page.evaluate("for (const fold of document.querySelectorAll('details')) fold.open = true")
    faults += page.evaluate(AXE, None)
    faults += [f"the column title {title!r} is cut" for title in page.evaluate(CUT_TITLES)]
    # A theme changes only colours.
    page.emulate_media(color_scheme="dark")
    faults += page.evaluate(AXE, ["color-contrast", "link-in-text-block"])
    page.set_viewport_size({"width": 375, "height": 800})
    if page.evaluate("document.documentElement.scrollWidth > document.documentElement.clientWidth"):
        faults.append("scrolls sideways on a phone")
    return [f"{url}: {fault}" for fault in faults]


# It loads every page twice, which can take minutes on a busy machine.
@pytest.mark.extended
@pytest.mark.timeout(900)
def test_every_page_is_accessible_in_both_themes_and_fits_a_phone(visit, page, server):
    page.add_init_script(Axe().axe_script)

    def check(paths):
        return [fault for path in paths for fault in faults_of(page, server.url + path)]

    plain = [entry for entry in pages() if not entry.pattern.converters and not entry.name.startswith("bulk-")]
    faults = check(reverse(entry.name) for entry in plain)

    cases = fill()
    for entry in pages():
        name, takes_values = entry.name, bool(entry.pattern.converters)
        values = cases.get(name) or cases.get(name.partition("-")[0]) if takes_values else []
        assert values is not None, f"The page {name} has no case in fill()."
        selection = f"?host={cases['host'][0]}&host={cases['host-rename'][0]}" if name.startswith("bulk-") else ""
        faults += check([reverse(name, args=values) + QUERIES.get(name, selection)])

    assert not faults, "\n".join(faults)
