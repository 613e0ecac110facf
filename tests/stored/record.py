"""`pytest tests/stored/record.py` stores a backup of the database as it is now. Run it at a release."""

from pathlib import Path

from django.conf import settings
from django.db import connection
from django.db.migrations.loader import MigrationLoader

from inventory.models import Operation, WarmCopy
from inventory.policy.access import SYSTEM
from inventory.services.accounts import saved_views, user_accounts
from inventory.services.backup.backups import write_backup
from inventory.services.batches.batch_requests import request_batch
from inventory.services.capacity.allocations import create_allocation
from inventory.services.discovery import discovery_rules
from inventory.services.hosts import ownership
from inventory.services.netbox import sources, syncs
from inventory.services.operations.totals import keep_totals
from inventory.services.webhooks import endpoints
from tests.support.builders import drilled, erased, managed, networked, profiled, shown_rollouts
from tests.support.builders.clustered import cluster, free_hosts
from tests.support.builders.records import Records

NOWHERE = "http://127.0.0.1:1/"


def add_hosts_in_use(records, ironic):
    networked.network()
    profiled.profile()
    addressed = networked.addressed_host(records, "addressed", "prod")
    profiled.read(addressed)
    erased.erasure_of(addressed)
    create_allocation(SYSTEM, {"name": "ml", "selector": "name=addressed", "count": 1})
    managed.owned_host(managed.make_management(), "owned")
    ownership.create_tombstone(addressed, ironic.standby, 0, abandoned=True)
    WarmCopy.objects.create(
        host=addressed, ironic=ironic.standby, node_uuid=addressed.node_uuid, epoch=2, state="built"
    )


def add_work(records, ironic):
    drilled.ended_drill(ironic, {})
    shown_rollouts.after_canary(shown_rollouts.rolling_reboot(shown_rollouts.racked_hosts(2, 1, ironic), canary=1))
    keep_totals(Operation.objects.all())
    batched = records.host("batched", state="enrolled", ironic=ironic)
    request_batch(SYSTEM, {"kind": "clean", "hosts": [str(batched.pk)]})
    records.request("deprovision", records.host("running", state="provisioned", ironic=ironic))


def add_people_and_integrations(records):
    olga = records.operator("olga", "ams")
    saved_views.create_view(olga, {"name": "free", "query": "selector=state%3Davailable"}, clean=str)
    user_accounts.create_token(SYSTEM, {"user": "olga", "name": "ci"})
    discovery_rules.create_rule(SYSTEM, {"name": "all", "site": "ams", "bmc_username": "u", "bmc_password": "p"})
    endpoints.send_test(SYSTEM, endpoints.create_webhook(SYSTEM, {"name": "on-call", "url": NOWHERE}).name)
    sources.create_source(
        SYSTEM, {"name": "dcim", "site": "ams", "url": NOWHERE, "token": "marker-token", "filter": "role=server"}
    )
    syncs.request_sync(SYSTEM, {"source": "dcim"})


def test_record(transactional_db):
    ((_, latest),) = MigrationLoader(connection).graph.leaf_nodes("inventory")
    path = Path(__file__).with_name(f"{latest}.zip")
    records = Records()
    records.ironic("ams-2")
    ironic = records.ironic("ams-0", standby="ams-2", standby_mode="warm")
    free_hosts(records, each=1)
    cluster(example="k3s", api_vip="192.0.2.5")
    add_hosts_in_use(records, ironic)
    add_work(records, ironic)
    add_people_and_integrations(records)

    if not path.exists():
        with path.open("wb") as file:
            write_backup(file, {"encryption.keys": settings.ENCRYPTION_KEYS[0]})

    assert path.stat().st_size
