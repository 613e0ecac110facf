from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("inventory", "0036_link_problems"),
    ]

    operations = [
        migrations.AddField(
            model_name="host",
            name="bmc_restored",
            field=models.BooleanField(db_default=False, default=False),
        ),
    ]
