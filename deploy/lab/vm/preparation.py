"""This module gets a lab's virtual machines ready to start, if it has any."""

from pathlib import Path

from deploy.lab.errors import LabError
from deploy.lab.manifest import MANIFEST_FILE, Manifest
from deploy.lab.plan import LabPlan, needs_guest_images
from deploy.lab.vm import cache


def prepare_guests(directory: Path, plan: LabPlan) -> None:
    if needs_guest_images(plan.ironics, plan.machines):
        cache.prepare(kvm=plan.kvm)
    elif (directory / MANIFEST_FILE).exists() and Manifest.load(directory).needs_guest_images:
        try:
            cache.prepare(kvm=plan.kvm)
        except LabError as error:
            raise LabError(
                f"This lab keeps the virtual machines of an earlier start; another --data-dir has none. {error}"
            ) from error
