from typing import Any

from django.db import migrations, models


def name_sources(apps: Any, schema_editor: Any) -> None:
    """UEFI may be the default or stated, and counts as the default. Any other mode came from a person or a node."""
    hosts = apps.get_model("inventory", "Host").objects.exclude(boot_mode="UEFI")
    from_a_node = models.Q(managed=False) | models.Q(state="provisioned", image_name=None)
    hosts.filter(from_a_node).update(boot_mode_source="read")
    hosts.exclude(from_a_node).update(boot_mode_source="stated")


class Migration(migrations.Migration):
    dependencies = [
        ("inventory", "0022_conductor_of_host"),
    ]

    operations = [
        migrations.AddField(
            model_name="host",
            name="boot_mode_source",
            field=models.CharField(
                choices=[("default", "Default"), ("stated", "Stated"), ("read", "Read"), ("unknown", "Unknown")],
                db_default="default",
                default="default",
                max_length=20,
            ),
        ),
        migrations.AlterField(
            model_name="drift",
            name="kind",
            field=models.CharField(
                choices=[
                    ("missing", "Missing"),
                    ("changed", "Changed"),
                    ("duplicate", "Duplicate"),
                    ("name_clash", "Name Clash"),
                    ("discovered", "Discovered"),
                    ("boot_mode", "Boot Mode"),
                ],
                max_length=20,
            ),
        ),
        migrations.RunPython(name_sources, migrations.RunPython.noop),
    ]
