"""Sites and their failure domains."""

from urllib.parse import urlsplit

from django.db import models

from inventory.base.encryption import seal, unseal
from inventory.machine.bmc import bracketed

# The schemes that a proxy's URL may have, each with its default port.
PROXY_PORTS = {"http": 80, "https": 443, "socks5": 1080, "socks5h": 1080}


class Site(models.Model):
    """A data centre."""

    name = models.CharField(max_length=63, unique=True)
    description = models.CharField(max_length=200, blank=True)
    name_template = models.CharField(max_length=200, default="{site}-{serial}")
    # Both are set through `proxy`. The URL has no credentials, so it can be shown, and compared without the key.
    proxy_url = models.CharField(max_length=500, blank=True, default="", db_default="")
    # The whole URL, if it has credentials.
    proxy_sealed = models.TextField(blank=True, default="", db_default="")

    def __str__(self) -> str:
        return self.name

    @property
    def proxy(self) -> str:
        """Return the URL of the site's proxy with its credentials, or "" if the site is reached directly."""
        return unseal(self.proxy_sealed) if self.proxy_sealed else self.proxy_url

    @proxy.setter
    def proxy(self, url: str) -> None:
        parts = urlsplit(url)
        self.proxy_url = parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl()
        self.proxy_sealed = seal(url) if "@" in parts.netloc else ""

    @property
    def proxy_has_credentials(self) -> bool:
        return bool(self.proxy_sealed)

    @property
    def address_space(self) -> str:
        """Return the proxy's host and port, or "". An address means one machine in all sites where this is equal."""
        url = urlsplit(self.proxy_url)
        return f"{bracketed(url.hostname)}:{url.port or PROXY_PORTS[url.scheme]}" if url.hostname else ""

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
