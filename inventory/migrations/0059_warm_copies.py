"""Adds the standby mode, and the copies that a warm standby holds."""

import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("inventory", "0058_netbox"),
    ]

    operations = [
        migrations.AddField(
            model_name="ironic",
            name="standby_mode",
            field=models.CharField(
                choices=[("cold", "Cold"), ("warm", "Warm")], db_default="cold", default="cold", max_length=10
            ),
        ),
        migrations.CreateModel(
            name="WarmCopy",
            fields=[
                (
                    "host",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="warm_copy",
                        serialize=False,
                        to="inventory.host",
                    ),
                ),
                ("node_uuid", models.UUIDField()),
                ("epoch", models.PositiveIntegerField()),
                ("digest", models.CharField(max_length=64)),
                (
                    "state",
                    models.CharField(
                        choices=[
                            ("building", "Building"),
                            ("built", "Built"),
                            ("outdated", "Out of date"),
                            ("failed", "Failed"),
                        ],
                        default="building",
                        max_length=20,
                    ),
                ),
                ("provision_state", models.TextField(blank=True)),
                ("conductor", models.TextField(blank=True)),
                ("built_at", models.DateTimeField(null=True)),
                ("problem", models.TextField(blank=True)),
                ("failures", models.PositiveIntegerField(default=0)),
                ("retry_at", models.DateTimeField(null=True)),
                (
                    "ironic",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="warm_copies", to="inventory.ironic"
                    ),
                ),
            ],
        ),
    ]
