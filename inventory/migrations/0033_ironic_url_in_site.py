from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("inventory", "0032_site_proxies"),
    ]

    operations = [
        migrations.AlterField(
            model_name="ironic",
            name="url",
            field=models.CharField(max_length=500),
        ),
        migrations.AddConstraint(
            model_name="ironic",
            constraint=models.UniqueConstraint(fields=("site", "url"), name="ironic_url_in_site"),
        ),
    ]
