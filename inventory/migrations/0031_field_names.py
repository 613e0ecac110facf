"""Renames four fields in Python only. Their columns keep their names, so the database does not change."""

from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("inventory", "0030_suspended_workflows")]

    operations = [
        migrations.SeparateDatabaseAndState(
            state_operations=[
                migrations.RemoveIndex("host", "host_edited"),
                migrations.RenameField("host", "settings_edition", "generation"),
                migrations.AlterField(
                    "host", "generation", models.PositiveIntegerField(default=0, db_column="settings_edition")
                ),
                migrations.RenameField("host", "node_edition", "observed_generation"),
                migrations.AlterField(
                    "host", "observed_generation", models.PositiveIntegerField(default=0, db_column="node_edition")
                ),
                migrations.AddIndex(
                    "host",
                    models.Index(
                        fields=["ironic"],
                        condition=~models.Q(generation=models.F("observed_generation")) | models.Q(bmc_edited=True),
                        name="host_edited",
                    ),
                ),
                migrations.RenameField("managementcluster", "edition", "generation"),
                migrations.AlterField(
                    "managementcluster", "generation", models.PositiveIntegerField(default=0, db_column="edition")
                ),
                migrations.RenameField("ironic", "outlook", "assessment"),
                migrations.AlterField("ironic", "assessment", models.JSONField(default=dict, db_column="outlook")),
            ]
        )
    ]
