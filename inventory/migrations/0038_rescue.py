from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("inventory", "0037_restored_credentials"),
    ]

    operations = [
        migrations.AddField(
            model_name="host",
            name="left_in_rescue",
            field=models.BooleanField(db_default=False, default=False),
        ),
        migrations.AddField(
            model_name="host",
            name="rescue_address",
            field=models.TextField(blank=True, db_default="", default=""),
        ),
        migrations.AddField(
            model_name="host",
            name="booted_once",
            field=models.CharField(blank=True, db_default="", default="", max_length=10),
        ),
    ]
