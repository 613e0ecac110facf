from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("inventory", "0026_network_interfaces_and_missing_secrets"),
    ]

    operations = [
        migrations.AddField(
            model_name="tombstone",
            name="was_unclaimed",
            field=models.BooleanField(db_default=False, default=False),
        ),
    ]
