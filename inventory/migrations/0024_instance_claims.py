from django.db import migrations, models

# A host that was taken over from a baremetal-operator may have its claim, which is the BareMetalHost's UID.
TAKE_OPERATORS_CLAIMS = """
    UPDATE inventory_host SET taken_instance_uuid = resource.uid
    FROM inventory_resource resource WHERE resource.id = resource_id AND managed
"""


class Migration(migrations.Migration):
    dependencies = [
        ("inventory", "0023_boot_mode_sources"),
    ]

    operations = [
        migrations.AddField(
            model_name="host",
            name="has_leftovers",
            field=models.BooleanField(db_default=False, default=False),
        ),
        migrations.AddField(
            model_name="host",
            name="instance_uuid",
            field=models.CharField(max_length=63, null=True),
        ),
        migrations.AddField(
            model_name="host",
            name="taken_instance_uuid",
            field=models.CharField(max_length=63, null=True),
        ),
        migrations.AddIndex(
            model_name="host",
            index=models.Index(
                condition=models.Q(("has_leftovers", True)), fields=["ironic"], name="host_with_leftovers"
            ),
        ),
        migrations.RunSQL(TAKE_OPERATORS_CLAIMS, migrations.RunSQL.noop),
    ]
