from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("inventory", "0045_onboarding_rules"),
    ]

    operations = [
        migrations.AddField(
            model_name="reading",
            name="swapped_epoch",
            field=models.PositiveIntegerField(null=True),
        ),
    ]
