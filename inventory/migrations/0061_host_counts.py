import django.db.models.deletion
from django.db import migrations, models

# What `inventory.policy.host_facts` reads. Each `{}` is the old row, and then the new one.
OF_A_HOST = """(
    {0}.name, {0}.site_id, {0}.ironic_id, {0}.cluster_id, {0}.allocation_id, {0}.named_profile_id, {0}.state,
    {0}.managed, {0}.power, {0}.image_name, {0}.health, {0}.conductor_group, {0}.maintenance, {0}.protected,
    {0}.uncleaned, {0}.marked_running, {0}.agent_only, {0}.error_code, {0}.health_problems, {0}.resource_id,
    {0}.twin_id, {0}.node_has_password, {0}.bmc_password_sealed = '', {0}.missing_secrets, {0}.hardware, {0}.labels
)"""
OF_A_READING = """(
    {0}.complies_with, {0}.differs_from, {0}.raid, {0}.registry_id, {0}.firmware, {0}.bios,
    {0}.firmware_read_at, {0}.bios_read_at, {0}.raid_read_at
)"""
TRIGGERS = """
    CREATE FUNCTION ironyard_{table}_changed() RETURNS trigger LANGUAGE plpgsql AS $$
    BEGIN
        IF TG_LEVEL = 'ROW' THEN
            INSERT INTO inventory_changedhost (host_id) VALUES (NEW.{key});
        ELSE
            INSERT INTO inventory_changedhost (host_id) SELECT {key} FROM changed;
        END IF;
        RETURN NULL;
    END $$;
    CREATE TRIGGER count_added AFTER INSERT ON inventory_{table} REFERENCING NEW TABLE AS changed
        FOR EACH STATEMENT EXECUTE FUNCTION ironyard_{table}_changed();
    CREATE TRIGGER count_removed AFTER DELETE ON inventory_{table} REFERENCING OLD TABLE AS changed
        FOR EACH STATEMENT EXECUTE FUNCTION ironyard_{table}_changed();
    CREATE TRIGGER count_changed AFTER UPDATE ON inventory_{table}
        FOR EACH ROW WHEN ({old} IS DISTINCT FROM {new}) EXECUTE FUNCTION ironyard_{table}_changed();
"""
# Hosts that were alike may differ in a BIOS setting that no profile stated before.
PROFILE_TRIGGER = """
    CREATE FUNCTION ironyard_profile_changed() RETURNS trigger LANGUAGE plpgsql AS $$
    BEGIN
        IF EXISTS (
            SELECT jsonb_object_keys(NEW.bios) EXCEPT SELECT jsonb_object_keys(OLD.bios)
        ) THEN
            INSERT INTO inventory_changedhost (host_id) SELECT host_id FROM inventory_reading WHERE bios IS NOT NULL;
        END IF;
        RETURN NULL;
    END $$;
    CREATE TRIGGER count_stated_settings AFTER INSERT OR UPDATE OF bios ON inventory_profile
        FOR EACH ROW EXECUTE FUNCTION ironyard_profile_changed();
"""


def triggers(table: str, key: str, columns: str) -> migrations.RunSQL:
    statements = TRIGGERS.format(table=table, key=key, old=columns.format("OLD"), new=columns.format("NEW"))
    return migrations.RunSQL([statements], f"DROP FUNCTION ironyard_{table}_changed CASCADE")


class Migration(migrations.Migration):
    dependencies = [
        ("inventory", "0060_deleted_operations"),
    ]

    operations = [
        migrations.CreateModel(
            name="ChangedHost",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("host_id", models.UUIDField()),
            ],
        ),
        migrations.CreateModel(
            name="HostCount",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("digest", models.UUIDField(unique=True)),
                ("state", models.TextField()),
                ("managed", models.BooleanField()),
                ("power", models.TextField(null=True)),
                ("image_name", models.TextField(null=True)),
                ("status", models.UUIDField()),
                ("hardware", models.UUIDField()),
                ("labels", models.UUIDField()),
                ("reading", models.UUIDField()),
                ("hosts", models.PositiveIntegerField(db_default=0)),
                ("example", models.UUIDField(null=True)),
                ("read_at", models.DateTimeField(null=True)),
                (
                    "allocation",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="inventory.allocation",
                    ),
                ),
                (
                    "cluster",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="inventory.cluster",
                    ),
                ),
                (
                    "ironic",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="inventory.ironic",
                    ),
                ),
                (
                    "named_profile",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="inventory.profile",
                    ),
                ),
                (
                    "site",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="inventory.site",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="CountedHost",
            fields=[
                ("id", models.UUIDField(primary_key=True, serialize=False)),
                ("name", models.CharField(max_length=255)),
                ("read_at", models.DateTimeField(null=True)),
                (
                    "count",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="inventory.hostcount",
                    ),
                ),
            ],
            options={
                "indexes": [
                    models.Index(fields=["count", "read_at"], name="counted_host_by_count"),
                    models.Index(fields=["name", "id"], include=("count",), name="counted_host_by_name"),
                ],
            },
        ),
        triggers("host", "id", OF_A_HOST),
        triggers("reading", "host_id", OF_A_READING),
        migrations.RunSQL([PROFILE_TRIGGER], "DROP FUNCTION ironyard_profile_changed CASCADE"),
        migrations.RunSQL(
            "INSERT INTO inventory_changedhost (host_id) SELECT id FROM inventory_host", migrations.RunSQL.noop
        ),
    ]
