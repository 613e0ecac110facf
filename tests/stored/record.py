"""`pytest tests/stored/record.py` stores a backup of the database as it is now. Run it at a release."""

from pathlib import Path

from django.conf import settings
from django.db import connection
from django.db.migrations.loader import MigrationLoader

from inventory.policy.access import SYSTEM
from inventory.services.accounts import user_accounts
from inventory.services.backup.backups import write_backup
from inventory.services.discovery import discovery_rules
from tests.support.builders.clustered import cluster, free_hosts
from tests.support.builders.records import Records


def test_record(transactional_db):
    ((_, latest),) = MigrationLoader(connection).graph.leaf_nodes("inventory")
    path = Path(__file__).with_name(f"{latest}.zip")
    records = Records()
    free = free_hosts(records, each=1)
    cluster(example="k3s", api_vip="192.0.2.5")
    records.request("deprovision", records.host("running", state="provisioned", ironic=free[0].ironic))
    records.operator("olga", "ams")
    user_accounts.create_token(SYSTEM, {"user": "olga", "name": "ci"})
    discovery_rules.create_rule(SYSTEM, {"name": "all", "site": "ams", "bmc_username": "u", "bmc_password": "p"})

    if not path.exists():
        with path.open("wb") as file:
            write_backup(file, {"encryption.keys": settings.ENCRYPTION_KEYS[0]})

    assert path.stat().st_size
