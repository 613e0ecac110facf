from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("inventory", "0031_field_names"),
    ]

    operations = [
        migrations.AddField(
            model_name="site",
            name="proxy_url",
            field=models.CharField(blank=True, db_default="", default="", max_length=500),
        ),
        migrations.AddField(
            model_name="site",
            name="proxy_sealed",
            field=models.TextField(blank=True, db_default="", default=""),
        ),
    ]
