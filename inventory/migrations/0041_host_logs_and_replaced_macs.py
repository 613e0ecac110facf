import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("inventory", "0040_profiles"),
    ]

    operations = [
        migrations.AddField(
            model_name="host",
            name="replaced_macs",
            field=models.JSONField(db_default=models.Value({}, models.JSONField()), default=dict),
        ),
        migrations.CreateModel(
            name="HostLog",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                (
                    "source",
                    models.CharField(choices=[("ironic", "Node history"), ("bmc", "BMC event log")], max_length=10),
                ),
                ("entries", models.JSONField(default=list)),
                ("read_at", models.DateTimeField(null=True)),
                ("requested_at", models.DateTimeField(null=True)),
                ("automatic", models.BooleanField(default=False)),
                ("claimed_until", models.DateTimeField(null=True)),
                ("failed_at", models.DateTimeField(null=True)),
                ("error_code", models.CharField(blank=True, max_length=50)),
                ("error_detail", models.TextField(blank=True)),
                ("refused_login", models.CharField(blank=True, max_length=64)),
                (
                    "host",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="logs", to="inventory.host"
                    ),
                ),
            ],
            options={
                "indexes": [
                    models.Index(
                        condition=models.Q(("requested_at__isnull", False)),
                        fields=["requested_at"],
                        name="log_requested",
                    )
                ],
                "constraints": [models.UniqueConstraint(fields=("host", "source"), name="one_log_of_a_source")],
            },
        ),
    ]
