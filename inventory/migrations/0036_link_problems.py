from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("inventory", "0035_credential_changes"),
    ]

    operations = [
        migrations.AddField(
            model_name="ironic",
            name="link_problem",
            field=models.CharField(
                blank=True,
                choices=[
                    ("link_down", "the link to the site is down"),
                    ("forbidden", "the site's proxy does not allow it"),
                ],
                db_default="",
                default="",
                max_length=30,
            ),
        ),
        migrations.AddField(
            model_name="ironic",
            name="link_restored_at",
            field=models.DateTimeField(null=True),
        ),
    ]
