from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("inventory", "0042_erasures"),
    ]

    operations = [
        migrations.AddField(
            model_name="resource",
            name="holds",
            field=models.JSONField(
                db_default={"bios": "upgrade", "firmware": "upgrade", "raid": "upgrade"}, default=dict
            ),
        ),
        migrations.AddField(
            model_name="resource",
            name="unacknowledged",
            field=models.JSONField(db_default={}, default=dict),
        ),
    ]
