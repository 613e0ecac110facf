from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("inventory", "0038_rescue"),
    ]

    operations = [
        migrations.AddField(
            model_name="batchitem",
            name="plan",
            field=models.JSONField(db_default=models.Value({}, models.JSONField()), default=dict),
        ),
    ]
