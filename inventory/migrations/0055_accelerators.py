from typing import Any

from django.db import migrations

from inventory.machine.hardware import normal_hardware


def read_kept_reports(apps: Any, _: Any) -> None:
    """Record the accelerators that earlier inspections listed, so that no host needs to be inspected again."""
    hosts = apps.get_model("inventory", "Host").objects.filter(hardware__isnull=False)
    for host_id, hardware, report in hosts.values_list("pk", "hardware", "archive__inventory").iterator(200):
        if isinstance(hardware, dict):
            found = normal_hardware(report or {})["accelerators"]
            hosts.filter(pk=host_id).update(hardware=hardware | {"accelerators": found})


class Migration(migrations.Migration):
    dependencies = [("inventory", "0054_allocations")]

    operations = [migrations.RunPython(read_kept_reports, migrations.RunPython.noop)]
