"""What users have stored opens in this version. `record.py` made each zip file, at the migration of its name."""

import json
import os
import subprocess
import sys
import zipfile

import pytest

from tests.support.backups import BACKUPS
from tests.support.installation import IRONYARD, run_ironyard, user_environment

READ_BACK = """
import json
from django.apps import apps
from inventory import events, models
from inventory.models import Cluster, Host
from inventory.services.backup.keys import move_to_first_key
host = Host.objects.get(name="running")
shown = "Site Ironic Host Operation Batch Rollout Profile Network Allocation Resource NetBoxSource Webhook".split()
for name in shown:
    events.serialize_all(list(getattr(models, name).objects.all()))
print(json.dumps({
    "rows": {model._meta.db_table: model.objects.count() for model in apps.get_models()},
    "host": [host.bmc_password, events.serialize(host)["state"]],
    "cluster": len(events.serialize(Cluster.objects.get())["machines"]),
    "operations": list(host.operations.values_list("kind", "state", "error_code")),
    "unreadable": move_to_first_key().unreadable,
}))
"""


def test_there_is_a_stored_backup():
    assert BACKUPS


@pytest.mark.parametrize("backup", BACKUPS, ids=lambda path: path.stem)
def test_a_stored_backup_opens_whole(subprocesses, backup, tmp_path):
    data = tmp_path / "data"
    restored = run_ironyard("restore", backup, "--data-dir", data)
    assert restored.returncode == 0, restored.stderr

    command = [sys.executable, *IRONYARD, "manage", "--data-dir", data, "shell", "-v", "0", "-c", READ_BACK]
    found = json.loads(subprocess.check_output(list(map(os.fspath, command)), env=user_environment(), timeout=90))

    assert (found["host"], found["cluster"], found["unreadable"]) == (["marker-password", "provisioned"], 3, [])
    assert found["operations"] == [["deprovision", "failed", "restored"]]
    with zipfile.ZipFile(backup) as archive:
        tables = json.loads(archive.read("manifest.json"))["tables"]
        stored = {table: archive.read(f"tables/{table}").count(b"\n") for table in tables}
    # A restore trusts no warm copy, since one may have become its host's node. The copies are built again.
    stored.pop("inventory_warmcopy", None)
    assert [table for table, count in stored.items() if count > found["rows"].get(table, 0)] == []
