"""Who may use each route. `test_route_access.py` tries every case, and fails for a route that has none.

A case names the least that is needed to read (GET) and to write (any other method). Everything in `world` is in one
site, and has MARK in its name. A word in braces, in `at`, `query` or `body`, is one of `world`'s keys.
"""

from dataclasses import dataclass, field
from enum import IntEnum

from django.utils import timezone

from console.pages.imports.import_pages import previewed
from inventory.models import Batch, Conductor, Drift, Host, Operation, Resource, Restore, SavedView
from inventory.policy.access import SYSTEM, Actor
from inventory.services.accounts import user_accounts
from inventory.services.batches import batch_requests
from inventory.services.capacity import allocations
from inventory.services.discovery import inbox
from inventory.services.netbox import sources, syncs
from inventory.services.networks.network_records import create_network
from inventory.services.operations import operation_requests
from inventory.services.rollouts import rollout_requests
from inventory.services.webhooks import endpoints
from tests.support.builders import fleet, managed, profiled
from tests.support.builders.discovered import found, make_rule
from tests.support.builders.erased import erasure_of
from tests.support.builders.shown_clusters import free_hosts, running
from tests.support.web.clients import make_user

MARK = "qzx"
SITE, IRONIC, CLUSTER, RULE = f"{MARK}-site", f"{MARK}-site-1", f"{MARK}-cluster", f"{MARK}-rule"
MANAGEMENT, USER = f"{MARK}-management", f"{MARK}-user"
STANDBY, WEBHOOK = f"{MARK}-site-2", f"{MARK}-webhook"
OTHER_SITE, IMAGE, SERIAL = "fra", "os", "SN1"
SOURCE = f"{MARK}-source"
PROFILE, NETWORK = "compute", f"{MARK}-network"
ALLOCATION = f"{MARK}-allocation"


class Need(IntEnum):
    NOTHING = 0
    SIGNED_IN = 1
    ANY_ROLE = 2
    # These three are for the site.
    VIEWER = 3
    OPERATOR = 4
    ADMIN = 5
    # These two are for all sites.
    VIEWER_OF_ALL = 6
    ADMIN_OF_ALL = 7


NOTHING, SIGNED_IN, ANY_ROLE, VIEWER, OPERATOR, ADMIN, VIEWER_OF_ALL, ADMIN_OF_ALL = Need


@dataclass(frozen=True)
class Case:
    read: Need | None
    write: Need | None = None
    # The values of the address's parameters, with spaces between.
    at: str = ""
    # Good enough to get as far as the check of the role. Bytes are sent as a file.
    body: dict = field(default_factory=dict)
    query: str = ""
    # If it differs from `write`.
    delete: Need | None = None
    # Its POST changes nothing, so a read-only token may send it.
    only_reads: bool = False
    # Its form carries back, in hidden fields, the plan that its GET showed.
    shows_a_plan: bool = False


def world(uploader):
    hosts = free_hosts(SITE, each=2)
    fleet.make_site(OTHER_SITE)
    ironic, standby = hosts[0].ironic, fleet.make_ironic(STANDBY, SITE)
    machine = running(CLUSTER, sites=[SITE]).hosts.first()
    fleet.make_host(f"{MARK}-allocated", SITE, state="available", ironic=ironic)
    allocations.create_allocation(SYSTEM, {"name": ALLOCATION, "selector": f"name={MARK}-allocated", "count": 1})
    host = fleet.make_host(f"{MARK}-host", SITE, state="available", ironic=ironic)
    busy = fleet.make_host(f"{MARK}-busy", SITE, state="available", ironic=ironic)
    serving = fleet.make_host(f"{MARK}-serving", SITE, state="provisioned", ironic=ironic)
    failed = fleet.fail_at(fleet.ask("inspect", host), "inspect")
    batch = batch_requests.request_batch(SYSTEM, {"kind": "inspect", "hosts": [str(busy.pk)]})
    ended = batch_requests.request_batch(SYSTEM, {"kind": "inspect", "hosts": [str(host.pk)]})
    ended.items.update(state="failed")
    Batch.objects.filter(pk=ended.pk).update(state="failed")
    failover = {"kind": "failover", "ironic": standby.name, "params": {"target": IRONIC}}
    waiting = operation_requests.request_operation(SYSTEM, failover)
    Operation.objects.filter(pk=waiting.pk).update(state="waiting")
    discovered, ignored = found(ironic, 1), found(ironic, 2)
    inbox.ignore_hosts(SYSTEM, {"hosts": [str(ignored.pk)]})
    make_rule(RULE, SITE)
    create_network(SYSTEM, {"name": NETWORK, "site": SITE, "cidr": "192.0.2.0/24"})
    profiled.profile(PROFILE, selector="state=available")
    profiled.read(host, version=f"{MARK}-version")
    Conductor.objects.create(ironic=ironic, hostname=f"{MARK}-conductor", conductor_group="b", alive=True)
    Drift.objects.create(ironic=ironic, host=busy, node_uuid=busy.pk, kind="changed", detail=f"{busy} differs.")
    managed.owned_host(managed.make_management(MANAGEMENT), f"{MARK}-owned", SITE)
    endpoints.create_webhook(SYSTEM, {"name": WEBHOOK, "url": URL})
    make_user(USER, "viewer", SITE)
    token, _ = user_accounts.create_token(SYSTEM, {"user": USER, "name": f"{MARK}-token"})
    now = timezone.now()
    restore = Restore.objects.create(backup_taken_at=now, accepted_at=now, closed_operations=0, uncompared=[])
    upload = previewed(Actor.for_user(uploader), "hosts.csv", HOSTS_FILE, SITE)
    rows = {"host": host, "serving": serving, "discovered": discovered, "ignored": ignored, "token": token}
    rows |= {"failed": failed, "waiting": waiting, "batch": batch, "ended": ended, "restore": restore}
    rows |= {"erasure": erasure_of(host), "machine": machine}
    rows["rollout"] = rollout_requests.request_rollout(SYSTEM, REBOOT | {"hosts": [str(serving.pk)]})
    rows["view"] = SavedView.objects.create(user=uploader, name=f"{MARK}-view")
    sources.create_source(SYSTEM, NEW_SOURCE | {"name": SOURCE})
    rows["sync"] = syncs.request_sync(SYSTEM, {"source": SOURCE, "dry_run": True})
    rows["resource"] = Resource.objects.get()
    Host.objects.filter(pk=host.pk).update(serial=SERIAL)
    return {name: str(row.pk) for name, row in rows.items()} | {"upload": upload.key}


URL = "http://127.0.0.1:1/new"
HOSTS_FILE = b"name,boot_mac\nnew,52:54:00:99:99:99\n"
NEW_IRONIC = {"name": "new", "site": SITE, "url": URL}
IRONIC_FORM = NEW_IRONIC | {"auth": "none", "fencing": "manual"}
NEW_IMAGE = {"name": "new", "url": URL, "checksum": "a" * 64, "format": "qcow2"}
REBOOT = {"kind": "power", "params": {"action": "reboot"}}
NO_PARTS = {"kind": "configure", "params": {"parts": []}}
NEW_CLUSTER = {"name": "new", "sites": [SITE], "image": IMAGE, "control_plane": 1, "workers": 0}
NEW_ALLOCATION = {"name": "new", "selector": f"site={SITE}", "count": 1}
NEW_RULE = {"name": "new", "site": SITE, "priority": 1, "action": "enroll"}
NEW_SOURCE = {"name": "new", "site": SITE, "url": URL, "token": "new", "filter": "site=a", "bmc_address": "{bmc_ip}"}
CLUSTER_FORM = NEW_CLUSTER | {"spread": "best_effort", "boot_seconds": 0}
KUBECONFIG = {"kubeconfig": managed.kubeconfig({"server": "https://127.0.0.1:1/new"})}
NEW_NETWORK = {"name": "new", "site": SITE, "cidr": "198.51.100.0/24"}
UPLOAD = {"file": HOSTS_FILE, "site": SITE}
CREDENTIALS = {"bmc_username": "root", "bmc_password": "new"}
CLUSTER_DIALOG = {"typed_name": CLUSTER, "deprovision": "false", "force": "false", "take": "false"}
ROLLOUT_FORM = {"host": "{serving}", "action": "reboot"}
MOVE = Case(VIEWER, OPERATOR, IRONIC, {"typed_name": IRONIC, "target": STANDBY}, f"target={STANDBY}", shows_a_plan=True)
# What it shows depends on the grants, and MARK is looked for in it.
FILTERED = Case(SIGNED_IN)

# By the route's name; or by its path, if it has no name.
CASES = {
    "/healthz": Case(NOTHING),
    "/readyz": Case(NOTHING),
    "/metrics": FILTERED,
    # Tried with a real server, in test_websocket.py and test_behind_a_proxy.py.
    "/ws/v1/events/": FILTERED,
    "sign-in": Case(NOTHING, NOTHING),
    "sign-in-link": Case(NOTHING, at="wrong"),
    "sign-out": Case(None, SIGNED_IN),
    "sso": Case(NOTHING),
    "sso-callback": Case(NOTHING),
    "password": Case(SIGNED_IN, SIGNED_IN),
    # The API
    "api-root": FILTERED,
    "api-schema": FILTERED,
    "api-docs": FILTERED,
    "no-such-route": FILTERED,
    "api-sites-list": Case(SIGNED_IN, ADMIN_OF_ALL, body={"name": "new"}),
    "api-sites-detail": Case(VIEWER, ADMIN, SITE, delete=ADMIN_OF_ALL),
    "api-ironics-list": Case(SIGNED_IN, ADMIN, body=NEW_IRONIC),
    "api-ironics-detail": Case(VIEWER, ADMIN, IRONIC, {"url": URL, "fencing_url": URL}),
    "api-ironics-readiness": Case(VIEWER, at=IRONIC),
    "api-ironics-regroup": Case(None, OPERATOR, IRONIC),
    "api-conductors-list": FILTERED,
    "api-drift-list": FILTERED,
    "api-images-list": Case(SIGNED_IN, ADMIN_OF_ALL, body=NEW_IMAGE),
    "api-images-detail": Case(ANY_ROLE, ADMIN_OF_ALL, IMAGE, {"url": URL}),
    "api-profiles-list": Case(SIGNED_IN, ADMIN_OF_ALL, body={"name": "new"}),
    "api-profiles-detail": Case(ANY_ROLE, ADMIN_OF_ALL, PROFILE, {"selector": "site=fra"}),
    "api-allocations-list": Case(SIGNED_IN, OPERATOR, body=NEW_ALLOCATION),
    "api-allocations-detail": Case(VIEWER, OPERATOR, ALLOCATION, {"owner": "new"}),
    "api-capacity-list": FILTERED,
    "api-networks-list": Case(SIGNED_IN, ADMIN, body={"name": "new", "site": SITE, "cidr": "203.0.113.0/24"}),
    "api-networks-detail": Case(VIEWER, ADMIN, NETWORK, {"vlan": 7}),
    "api-networks-addresses": Case(VIEWER, at=NETWORK),
    "api-networks-release-addresses": Case(None, ADMIN, NETWORK),
    "api-hosts-addresses": Case(VIEWER, at="{host}"),
    "api-hosts-release-addresses": Case(None, OPERATOR, "{host}"),
    "api-saved-views-list": Case(SIGNED_IN, SIGNED_IN, body={"name": "new", "query": ""}),
    # The view is that of the admin of all sites. No role shows it to anyone else.
    "api-saved-views-detail": Case(ADMIN_OF_ALL, ADMIN_OF_ALL, "{view}"),
    "view-delete": Case(ADMIN_OF_ALL, ADMIN_OF_ALL, "{view}"),
    "view-save": Case(SIGNED_IN, SIGNED_IN, body={"name": "new"}),
    "selector-completions": Case(SIGNED_IN, query="text=name%3D"),
    "keep-selection": Case(SIGNED_IN, SIGNED_IN, body={"hosts": "{host}", "dialog": "/hosts/"}),
    "api-compliance-list": FILTERED,
    "api-hosts-compliance": Case(VIEWER, at="{host}"),
    "api-hosts-list": Case(SIGNED_IN, OPERATOR, body={"name": "new", "site": SITE}),
    "api-hosts-lookup": Case(SIGNED_IN, query=f"serial={SERIAL}"),
    "api-hosts-summaries": FILTERED,
    "api-hosts-credentials": Case(None, OPERATOR, body={"hosts": ["{host}"], **CREDENTIALS}),
    "api-hosts-ignore": Case(None, OPERATOR, body={"hosts": ["{discovered}"]}),
    "api-hosts-detail": Case(VIEWER, OPERATOR, "{host}", {"protected": True}),
    "api-hosts-accept-hardware": Case(None, OPERATOR, "{host}"),
    "api-hosts-health": Case(VIEWER, at="{host}"),
    "api-hosts-logs": Case(VIEWER, at="{host}"),
    "api-hosts-read-logs": Case(None, OPERATOR, "{host}"),
    "api-hosts-swap-board": Case(None, OPERATOR, "{host}", {"bmc_verify_tls": False}),
    "api-hosts-actions": Case(VIEWER, at="{host}"),
    "api-discovery-rules-list": Case(SIGNED_IN, ADMIN, body=NEW_RULE),
    "api-discovery-rules-detail": Case(VIEWER, ADMIN, RULE),
    "api-netbox-sources-list": Case(SIGNED_IN, ADMIN, body=NEW_SOURCE),
    "api-netbox-sources-detail": Case(VIEWER, ADMIN, SOURCE),
    "api-netbox-syncs-list": Case(SIGNED_IN, OPERATOR, body={"source": SOURCE}),
    "api-netbox-syncs-detail": Case(VIEWER, at="{sync}"),
    "api-erasures-list": FILTERED,
    "api-erasures-export": FILTERED,
    "api-erasures-detail": Case(VIEWER, at="{erasure}"),
    "api-former-hosts-list": FILTERED,
    "api-former-hosts-detail": Case(VIEWER, ADMIN, "{ignored}"),
    "api-ignored-machines-list": FILTERED,
    "api-ignored-machines-detail": Case(VIEWER, OPERATOR, "{ignored}"),
    "api-imports-list": Case(None, OPERATOR, body=UPLOAD),
    "api-exports-list": FILTERED,
    "api-clusters-list": Case(SIGNED_IN, OPERATOR, body=NEW_CLUSTER),
    "api-clusters-detail": Case(VIEWER, OPERATOR, CLUSTER),
    "api-clusters-plan": Case(None, VIEWER, CLUSTER, {"workers": 1}, only_reads=True),
    "api-clusters-templates": Case(None, OPERATOR, CLUSTER),
    "api-clusters-update": Case(None, OPERATOR, CLUSTER, {"rebuild_control_plane": True, "include_unknown": True}),
    "api-clusters-what-if": Case(VIEWER, at=CLUSTER),
    "api-placements-list": Case(None, VIEWER, body=NEW_CLUSTER, only_reads=True),
    "api-install-configs-list": Case(None, OPERATOR, body=UPLOAD | {"image": IMAGE}),
    "api-management-clusters-list": Case(SIGNED_IN, ADMIN_OF_ALL, body={"name": "new", **KUBECONFIG}),
    "api-management-clusters-detail": Case(VIEWER_OF_ALL, ADMIN_OF_ALL, MANAGEMENT, KUBECONFIG),
    "api-management-clusters-failure-domains": Case(VIEWER_OF_ALL, at=MANAGEMENT),
    "api-management-clusters-acknowledge": Case(None, ADMIN_OF_ALL, MANAGEMENT),
    "api-bare-metal-hosts-list": FILTERED,
    "api-bare-metal-hosts-acknowledge": Case(None, ADMIN, "{resource}"),
    "api-operations-list": Case(SIGNED_IN, OPERATOR, body={"kind": "clean", "host": "{host}"}),
    "api-operations-plan": Case(None, OPERATOR, body=NO_PARTS | {"host": "{host}"}),
    "api-operations-detail": Case(VIEWER, at="{failed}"),
    "api-operations-cancel": Case(None, OPERATOR, "{waiting}"),
    "api-operations-confirm": Case(None, OPERATOR, "{waiting}"),
    "api-operations-retry": Case(None, OPERATOR, "{failed}"),
    "api-batches-list": Case(SIGNED_IN, OPERATOR, body={"kind": "clean", "hosts": ["{host}"]}),
    "api-batches-plan": Case(None, OPERATOR, body=NO_PARTS | {"hosts": ["{host}"]}),
    "api-batches-detail": Case(VIEWER, at="{batch}"),
    "api-batches-hosts": Case(VIEWER, at="{batch}"),
    "api-batches-cancel": Case(None, OPERATOR, "{batch}"),
    "api-batches-pause": Case(None, OPERATOR, "{batch}"),
    "api-batches-resume": Case(None, OPERATOR, "{batch}"),
    "api-batches-retry": Case(None, OPERATOR, "{ended}"),
    "api-rollouts-list": Case(SIGNED_IN, OPERATOR, body=REBOOT | {"hosts": ["{serving}"]}),
    "api-rollouts-detail": Case(VIEWER, at="{rollout}"),
    "api-rollouts-hosts": Case(VIEWER, at="{rollout}"),
    "api-rollouts-pause": Case(None, OPERATOR, "{rollout}"),
    "api-rollouts-resume": Case(None, OPERATOR, "{rollout}"),
    "api-rollouts-confirm": Case(None, OPERATOR, "{rollout}"),
    "api-rollouts-cancel": Case(None, OPERATOR, "{rollout}"),
    "api-rollouts-skip": Case(None, OPERATOR, "{rollout}", {"host": "{serving}"}),
    "api-rollouts-retry": Case(None, OPERATOR, "{rollout}"),
    "api-restores-list": FILTERED,
    "api-restores-detail": Case(VIEWER_OF_ALL, at="{restore}"),
    "api-restores-differences": Case(VIEWER_OF_ALL, at="{restore}"),
    "api-restores-hosts": Case(VIEWER_OF_ALL, at="{restore}"),
    "api-restores-accept-moves": Case(None, ADMIN_OF_ALL, "{restore}", {"hosts": ["{serving}"]}),
    "api-restores-accept": Case(None, ADMIN_OF_ALL, "{restore}"),
    "api-webhooks-list": Case(ADMIN_OF_ALL, ADMIN_OF_ALL, body={"name": "new", "url": URL}),
    "api-webhooks-detail": Case(ADMIN_OF_ALL, ADMIN_OF_ALL, WEBHOOK, {"url": URL}),
    "api-webhooks-deliveries": Case(ADMIN_OF_ALL, at=WEBHOOK),
    "api-webhooks-retry": Case(None, ADMIN_OF_ALL, WEBHOOK),
    "api-webhooks-test": Case(None, ADMIN_OF_ALL, WEBHOOK),
    "api-events-list": Case(SIGNED_IN, query="limit=1000"),
    "api-events-export": FILTERED,
    "api-users-list": Case(SIGNED_IN, ADMIN_OF_ALL, body={"username": "new"}),
    "api-users-detail": Case(ADMIN_OF_ALL, ADMIN_OF_ALL, USER, {"grants": []}),
    "api-tokens-list": Case(SIGNED_IN, ADMIN_OF_ALL, body={"name": "new", "user": USER}),
    "api-tokens-detail": Case(ADMIN_OF_ALL, ADMIN_OF_ALL, "{token}"),
    # The pages. A dialog opens for whoever sees its subject, and says what role it needs.
    "overview": FILTERED,
    "search": Case(SIGNED_IN, query="q=qz"),
    "sites": FILTERED,
    "site": Case(VIEWER, at=SITE),
    "site-add": Case(SIGNED_IN, ADMIN_OF_ALL, body={"name": "new"}),
    "site-edit": Case(VIEWER, ADMIN, SITE, {"name": SITE}),
    "site-delete": Case(VIEWER, ADMIN_OF_ALL, SITE, {"typed_name": SITE}),
    "ironics": FILTERED,
    "ironic": Case(VIEWER, at=IRONIC),
    "ironic-add": Case(SIGNED_IN, ADMIN, body=IRONIC_FORM),
    "ironic-edit": Case(VIEWER, ADMIN, IRONIC, IRONIC_FORM),
    "ironic-delete": Case(VIEWER, ADMIN, IRONIC, {"typed_name": IRONIC}),
    "ironic-regroup": Case(VIEWER, OPERATOR, IRONIC, {"to": "b"}),
    "ironic-drain": MOVE,
    "ironic-failover": MOVE,
    "ironic-drill": Case(VIEWER, OPERATOR, IRONIC, {"target": STANDBY}),
    "ironic-recover": Case(VIEWER, OPERATOR, IRONIC),
    "inbox": FILTERED,
    "inbox-count": FILTERED,
    "ignored": FILTERED,
    "ignored-let-in": Case(VIEWER, OPERATOR, "{ignored}"),
    "rules": FILTERED,
    "netbox": FILTERED,
    "netbox-new": Case(SIGNED_IN, ADMIN, body=NEW_SOURCE),
    "netbox-edit": Case(VIEWER, ADMIN, SOURCE, NEW_SOURCE),
    "netbox-delete": Case(VIEWER, ADMIN, SOURCE),
    "netbox-preview": Case(VIEWER, OPERATOR, SOURCE),
    "netbox-sync": Case(VIEWER, at="{sync}"),
    "netbox-apply": Case(VIEWER, OPERATOR, "{sync}"),
    "rule-new": Case(SIGNED_IN, ADMIN, body=NEW_RULE),
    "rule-edit": Case(VIEWER, ADMIN, RULE, NEW_RULE),
    "rule-delete": Case(VIEWER, ADMIN, RULE, {"typed_name": RULE}),
    "hosts": FILTERED,
    "host": Case(VIEWER, at="{host}"),
    "host-by-name": Case(VIEWER, at=f"{SITE}/{MARK}-host"),
    "host-new": Case(SIGNED_IN, OPERATOR, body={"name": "new", "site": SITE}),
    "host-edit": Case(VIEWER, OPERATOR, "{host}", {"name": "new", "site": SITE}),
    "host-action": Case(VIEWER, OPERATOR, "{host} clean", {"typed_name": f"{MARK}-host"}),
    "host-protection": Case(VIEWER, OPERATOR, "{host}", {"protected": "true"}),
    "host-rename": Case(VIEWER, OPERATOR, "{discovered}", {"name": "new"}),
    "host-logs": Case(VIEWER, at="{host}"),
    "host-read-logs": Case(VIEWER, OPERATOR, "{host}"),
    "host-swap-board": Case(VIEWER, OPERATOR, "{host}"),
    "host-accept-hardware": Case(VIEWER, OPERATOR, "{host}"),
    "bulk-action": Case(SIGNED_IN, OPERATOR, "inspect", {"hosts": "{host}", "concurrency": 1}, "host={host}"),
    "bulk-credentials": Case(SIGNED_IN, OPERATOR, body={"hosts": "{host}", **CREDENTIALS}, query="host={host}"),
    "bulk-ignore": Case(SIGNED_IN, OPERATOR, body={"hosts": "{discovered}"}, query="host={discovered}"),
    "bulk-cluster": Case(SIGNED_IN, OPERATOR, body={"hosts": "{serving}", "name": "new", "workers_only": "on"}),
    "import-new": Case(SIGNED_IN, OPERATOR, body=UPLOAD),
    # Only its uploader opens it, who here is the admin of all sites.
    "import": Case(ADMIN_OF_ALL, ADMIN_OF_ALL, "{upload}"),
    "clusters": FILTERED,
    "cluster": Case(VIEWER, at=CLUSTER),
    "cluster-new": Case(SIGNED_IN, OPERATOR, body=CLUSTER_FORM),
    "cluster-install-config": Case(SIGNED_IN, OPERATOR, body=UPLOAD | {"image": IMAGE}),
    "cluster-edit": Case(VIEWER, OPERATOR, CLUSTER, CLUSTER_FORM),
    "cluster-kubeconfig": Case(VIEWER, ADMIN, CLUSTER, KUBECONFIG),
    "cluster-templates": Case(VIEWER, OPERATOR, CLUSTER),
    "cluster-update": Case(VIEWER, OPERATOR, CLUSTER, CLUSTER_DIALOG),
    "cluster-provision": Case(VIEWER, OPERATOR, CLUSTER, CLUSTER_DIALOG),
    "cluster-scale": Case(VIEWER, OPERATOR, CLUSTER, CLUSTER_DIALOG | {"control_plane": 3, "workers": 1}),
    "cluster-replace": Case(VIEWER, OPERATOR, CLUSTER, CLUSTER_DIALOG | {"host": "{machine}"}),
    "cluster-stop": Case(VIEWER, OPERATOR, CLUSTER, CLUSTER_DIALOG),
    "cluster-start": Case(VIEWER, OPERATOR, CLUSTER, CLUSTER_DIALOG),
    "cluster-adopt": Case(VIEWER, OPERATOR, CLUSTER, CLUSTER_DIALOG),
    "cluster-delete": Case(VIEWER, OPERATOR, CLUSTER, CLUSTER_DIALOG),
    "management-clusters": FILTERED,
    "management": Case(VIEWER_OF_ALL, at=MANAGEMENT),
    "management-new": Case(SIGNED_IN, ADMIN_OF_ALL, body={"name": "new", **KUBECONFIG}),
    "management-edit": Case(VIEWER_OF_ALL, ADMIN_OF_ALL, MANAGEMENT, {"name": "new", **KUBECONFIG}),
    "management-acknowledge": Case(VIEWER_OF_ALL, ADMIN_OF_ALL, MANAGEMENT, {"typed_name": MANAGEMENT}),
    "resource-acknowledge": Case(VIEWER, ADMIN, "{resource}"),
    "management-delete": Case(VIEWER_OF_ALL, ADMIN_OF_ALL, MANAGEMENT, {"typed_name": MANAGEMENT}),
    "operations": FILTERED,
    "operation": Case(VIEWER, at="{failed}"),
    "operation-cancel": Case(VIEWER, OPERATOR, "{waiting}"),
    "operation-confirm": Case(VIEWER, OPERATOR, "{waiting}", {"typed_name": STANDBY}),
    "operation-retry": Case(VIEWER, OPERATOR, "{failed}"),
    "rollouts": FILTERED,
    "rollout": Case(VIEWER, at="{rollout}"),
    "rollout-new": Case(SIGNED_IN, OPERATOR, body={"kind": "power", "selector": f"site={SITE}"}),
    "rollout-start": Case(SIGNED_IN, OPERATOR, "power", ROLLOUT_FORM, "host={serving}"),
    "rollout-control": Case(VIEWER, OPERATOR, "{rollout} pause"),
    "rollout-retry": Case(VIEWER, OPERATOR, "{rollout}"),
    "rollout-skip": Case(VIEWER, OPERATOR, "{rollout} {serving}"),
    "batches": FILTERED,
    "batch": Case(VIEWER, at="{batch}"),
    "batch-retry": Case(VIEWER, OPERATOR, "{ended}"),
    "batch-steer": Case(VIEWER, OPERATOR, "{batch} pause"),
    "profiles": FILTERED,
    "capacity": FILTERED,
    "allocations": FILTERED,
    "allocation": Case(VIEWER, at=ALLOCATION),
    "allocation-add": Case(SIGNED_IN, OPERATOR, body=NEW_ALLOCATION),
    "allocation-edit": Case(VIEWER, OPERATOR, ALLOCATION, {"count": 1}),
    "allocation-delete": Case(VIEWER, OPERATOR, ALLOCATION),
    "compliance": FILTERED,
    "profile": Case(ANY_ROLE, at=PROFILE),
    "profile-add": Case(SIGNED_IN, ADMIN_OF_ALL, body={"name": "new"}),
    "profile-edit": Case(ANY_ROLE, ADMIN_OF_ALL, PROFILE, {"name": "new"}),
    "profile-delete": Case(ANY_ROLE, ADMIN_OF_ALL, PROFILE),
    "host-bios": Case(VIEWER, at="{host}"),
    "networks": FILTERED,
    "network": Case(VIEWER, at=NETWORK),
    "network-add": Case(SIGNED_IN, ADMIN, body=NEW_NETWORK),
    "network-edit": Case(VIEWER, ADMIN, NETWORK, NEW_NETWORK),
    "network-delete": Case(VIEWER, ADMIN, NETWORK),
    "network-release": Case(VIEWER, ADMIN, NETWORK),
    "host-release-addresses": Case(VIEWER, OPERATOR, "{host}"),
    "host-interfaces": Case(VIEWER, OPERATOR, "{host}", {"0-name": "eno1", "0-type": "ethernet"}, shows_a_plan=True),
    "images": FILTERED,
    "image-new": Case(SIGNED_IN, ADMIN_OF_ALL, body=NEW_IMAGE),
    "image-edit": Case(ANY_ROLE, ADMIN_OF_ALL, IMAGE, NEW_IMAGE),
    "image-delete": Case(ANY_ROLE, ADMIN_OF_ALL, IMAGE, {"typed_name": IMAGE}),
    "webhooks": Case(ADMIN_OF_ALL),
    "webhook-new": Case(ADMIN_OF_ALL, ADMIN_OF_ALL, body={"name": "new", "url": URL}),
    "webhook-edit": Case(ADMIN_OF_ALL, ADMIN_OF_ALL, WEBHOOK, {"name": "new", "url": URL}),
    "webhook-test": Case(ADMIN_OF_ALL, ADMIN_OF_ALL, WEBHOOK),
    "webhook-retry": Case(ADMIN_OF_ALL, ADMIN_OF_ALL, WEBHOOK),
    "webhook-delete": Case(ADMIN_OF_ALL, ADMIN_OF_ALL, WEBHOOK, {"typed_name": WEBHOOK}),
    "worker-status": FILTERED,
    "erasures": FILTERED,
    "erasure": Case(VIEWER, at="{erasure}"),
    "audit": FILTERED,
    "restore": FILTERED,
    "restore-moves": Case(SIGNED_IN, ADMIN_OF_ALL, body={"hosts": "{serving}"}),
    "restore-accept": Case(SIGNED_IN, ADMIN_OF_ALL, body={"typed_name": "resume"}),
    "access": FILTERED,
    "token-new": Case(SIGNED_IN, SIGNED_IN, body={"name": "new"}),
    "token-revoke": Case(ADMIN_OF_ALL, ADMIN_OF_ALL, "{token}"),
    "user-new": Case(ADMIN_OF_ALL, ADMIN_OF_ALL, body={"username": "new"}),
    "user-edit": Case(ADMIN_OF_ALL, ADMIN_OF_ALL, USER, {"username": "new"}),
    "user-link": Case(ADMIN_OF_ALL, ADMIN_OF_ALL, USER),
    "user-delete": Case(ADMIN_OF_ALL, ADMIN_OF_ALL, USER, {"typed_name": USER}),
}
