from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("inventory", "0062_indexes_for_the_feed"),
    ]

    operations = [
        migrations.AddIndex(
            model_name="operation",
            index=models.Index(
                condition=models.Q(("state__in", ["succeeded", "failed", "cancelled"])),
                fields=["kind", "state", "created_at"],
                name="ended_operation_by_kind",
            ),
        ),
        migrations.AddIndex(
            model_name="operation",
            index=models.Index(
                condition=models.Q(("state__in", ["succeeded", "failed", "cancelled"])),
                fields=["finished_at"],
                name="ended_operation_by_time",
            ),
        ),
    ]
