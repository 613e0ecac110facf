from django.db import models


class Site(models.Model):
    """A data centre."""

    name = models.CharField(max_length=63, unique=True)
    description = models.CharField(max_length=200, blank=True)
    name_template = models.CharField(max_length=200, default="{site}-{serial}")

    def __str__(self) -> str:
        return self.name

    @property
    def worker_only_domains(self) -> list[str]:
        return [domain.name for domain in self.failure_domains.all() if not domain.holds_control_plane]


class FailureDomain(models.Model):
    """Hosts that fail together: a rack or a room."""

    site = models.ForeignKey(Site, models.CASCADE, related_name="failure_domains")
    name = models.CharField(max_length=63)
    holds_control_plane = models.BooleanField(default=True)

    class Meta:
        ordering = ["name"]
        constraints = [models.UniqueConstraint(fields=["site", "name"], name="failure_domain_name_in_site")]

    def __str__(self) -> str:
        return self.name
