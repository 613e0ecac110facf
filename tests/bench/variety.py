"""Makes the large fleet's hosts differ as a real fleet's do, because identical hosts would be too easy to count."""

import random
from datetime import timedelta

from django.utils import timezone

from inventory.models import Host, HostState, Profile, Reading
from inventory.services.hosts.readings import compare_all_with

# The manufacturer, the product, the cores and the memory in GiB. A rack has one model and one role.
MODELS = (
    ("Dell", "R650", 64, 256),
    ("Dell", "R760", 96, 512),
    ("HPE", "DL360", 48, 192),
    ("HPE", "DL380", 64, 384),
    ("Lenovo", "SR650", 128, 1024),
)
ROLES = ("web", "db", "storage")
IMAGES = ("rhel-9", "ubuntu-24")
BIOS = {f"Setting{number:03}": "Enabled" for number in range(100)}
NEWEST, OLDER = "2.4.1", "2.3.0"


def vary(hosts):
    """Give the hosts models, labels, images and readings. A tenth have old firmware, and some a wrong BIOS setting."""
    hosts, readings, now = list(hosts), [], timezone.now()
    for host in hosts:
        rack, chance = int(host.failure_domain.name.partition("-")[2]), random.Random(host.name)
        manufacturer, product, cores, memory = MODELS[rack % len(MODELS)]
        host.hardware |= {"manufacturer": manufacturer, "product": product, "memory_mb": memory * 1024}
        host.hardware["cpu"]["count"] = cores
        host.labels = {"role": ROLES[rack % len(ROLES)]}
        host.image_name = IMAGES[rack % len(IMAGES)] if host.state == HostState.PROVISIONED else None
        version = OLDER if chance.random() < 0.1 else NEWEST
        wrong = {"Setting000": "Disabled"} if chance.random() < 0.03 else {}
        read_at = now - timedelta(hours=12 * chance.random())
        readings.append(
            Reading(
                host=host,
                firmware={"bios": {"current_version": version}, "bmc": {"current_version": "7.0"}},
                bios=BIOS | wrong | {"ServiceTag": host.serial},
                **dict.fromkeys(("firmware_read_at", "bios_read_at", "checked_at"), read_at),
            )
        )
    Host.objects.bulk_update(hosts, ["hardware", "labels", "image_name"], batch_size=100)
    Reading.objects.filter(host__in=hosts).delete()
    Reading.objects.bulk_create(readings, batch_size=200)
    for _, product, *_ in MODELS:
        wanted = {
            "selector": f"model={product}",
            "bios": {"Setting000": "Enabled", "Setting001": "Enabled"},
            "firmware": [{"component": "bios", "version": NEWEST, "url": "http://127.0.0.1:1/bios.bin"}],
        }
        compare_all_with(Profile.objects.get_or_create(name=product.lower(), defaults=wanted)[0])
