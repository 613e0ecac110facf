from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("inventory", "0024_instance_claims"),
    ]

    operations = [
        migrations.AddField(
            model_name="resource",
            name="agent_network_data_sealed",
            field=models.TextField(blank=True, db_default="", default=""),
        ),
        migrations.AddField(
            model_name="resource",
            name="architecture",
            field=models.TextField(blank=True, db_default="", default=""),
        ),
        migrations.AddField(
            model_name="resource",
            name="network_secret_name",
            field=models.CharField(blank=True, db_default="", default="", max_length=253),
        ),
    ]
