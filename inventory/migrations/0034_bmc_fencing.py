from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("inventory", "0033_ironic_url_in_site"),
    ]

    operations = [
        migrations.AddField(
            model_name="drillcheck",
            name="fence_warnings",
            field=models.JSONField(db_default=models.Value([], models.JSONField()), default=list),
        ),
        migrations.AddField(
            model_name="drillcheck",
            name="fenceable",
            field=models.BooleanField(null=True),
        ),
        migrations.AlterField(
            model_name="ironic",
            name="fencing",
            field=models.CharField(
                choices=[("manual", "Manual"), ("webhook", "Webhook"), ("passive", "Passive"), ("bmc", "BMC")],
                default="manual",
                max_length=20,
            ),
        ),
    ]
