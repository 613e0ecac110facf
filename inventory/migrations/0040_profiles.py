import django.contrib.postgres.fields
import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("inventory", "0039_plans_of_batch_items"),
    ]

    operations = [
        migrations.CreateModel(
            name="BiosRegistry",
            fields=[
                ("digest", models.CharField(max_length=64, primary_key=True, serialize=False)),
                ("settings", models.JSONField()),
            ],
        ),
        migrations.CreateModel(
            name="Profile",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("name", models.CharField(max_length=63, unique=True)),
                ("selector", models.TextField(blank=True)),
                ("raid", models.JSONField(null=True)),
                ("bios", models.JSONField(default=dict)),
                ("firmware", models.JSONField(default=list)),
                ("burn_in", models.JSONField(null=True)),
            ],
        ),
        migrations.AddField(
            model_name="host",
            name="named_profile",
            field=models.ForeignKey(
                null=True,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="naming_hosts",
                to="inventory.profile",
            ),
        ),
        migrations.CreateModel(
            name="Reading",
            fields=[
                (
                    "host",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="reading",
                        serialize=False,
                        to="inventory.host",
                    ),
                ),
                ("firmware", models.JSONField(null=True)),
                ("firmware_read_at", models.DateTimeField(null=True)),
                ("bios", models.JSONField(null=True)),
                ("bios_read_at", models.DateTimeField(null=True)),
                ("raid", models.JSONField(null=True)),
                ("raid_read_at", models.DateTimeField(null=True)),
                ("raid_epoch", models.PositiveIntegerField(null=True)),
                ("checked_at", models.DateTimeField()),
                (
                    "complies_with",
                    django.contrib.postgres.fields.ArrayField(
                        base_field=models.BigIntegerField(), default=list, size=None
                    ),
                ),
                (
                    "differs_from",
                    django.contrib.postgres.fields.ArrayField(
                        base_field=models.BigIntegerField(), default=list, size=None
                    ),
                ),
                (
                    "registry",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="inventory.biosregistry",
                    ),
                ),
            ],
        ),
    ]
