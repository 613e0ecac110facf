"""Operating system images, and their mirrors in each site."""

from django.db import models

from inventory.models.sites import Site


class ImageFormat(models.TextChoices):
    RAW = "raw", "raw"
    QCOW2 = "qcow2", "qcow2"
    VDI = "vdi", "vdi"
    VMDK = "vmdk", "vmdk"
    AUTO = "auto", "as Ironic finds it"
    LIVE_ISO = "live-iso", "live ISO"


class Image(models.Model):
    name = models.CharField(max_length=63, unique=True)
    url = models.CharField(max_length=2000)
    checksum = models.CharField(max_length=2000, blank=True)
    format = models.CharField(max_length=20, choices=ImageFormat)

    def __str__(self) -> str:
        return self.name

    def url_in(self, site: Site) -> str:
        return next((mirror.url for mirror in self.mirrors.all() if mirror.site_id == site.pk), self.url)


class Mirror(models.Model):
    """Where one site fetches an image from."""

    image = models.ForeignKey(Image, models.CASCADE, related_name="mirrors")
    site = models.ForeignKey(Site, models.CASCADE, related_name="+")
    url = models.CharField(max_length=2000)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["image", "site"], name="one_mirror_in_site")]

    def __str__(self) -> str:
        return self.url
