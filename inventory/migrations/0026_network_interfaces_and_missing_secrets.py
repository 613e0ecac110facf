from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("inventory", "0025_agent_settings"),
    ]

    operations = [
        migrations.RemoveIndex(
            model_name="host",
            name="host_unrecoverable",
        ),
        migrations.AddField(
            model_name="host",
            name="missing_secrets",
            field=models.JSONField(db_default=models.Value([], models.JSONField()), default=list),
        ),
        migrations.AddField(
            model_name="ironic",
            name="network_interface",
            field=models.CharField(blank=True, db_default="", default="", max_length=63),
        ),
        migrations.AddIndex(
            model_name="host",
            index=models.Index(
                condition=models.Q(
                    ("ironic__isnull", False),
                    ("managed", True),
                    models.Q(
                        models.Q(("bmc_password_sealed", ""), ("node_has_password", True)),
                        ("agent_only", True),
                        models.Q(("missing_secrets", []), _negated=True),
                        _connector="OR",
                    ),
                ),
                fields=["name"],
                name="host_unrecoverable",
            ),
        ),
    ]
