from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("inventory", "0027_tombstone_of_an_unclaimed_node"),
    ]

    operations = [
        # A restore migrates in one transaction, and PostgreSQL alters no table that has deferred checks pending.
        migrations.RunSQL("SET CONSTRAINTS ALL IMMEDIATE; SET CONSTRAINTS ALL DEFERRED", migrations.RunSQL.noop),
        migrations.AddField(
            model_name="step",
            name="arguments",
            field=models.JSONField(db_default={}, default=dict),
        ),
    ]
