"""A site's networks, and the addresses that its hosts have."""

from ipaddress import ip_address, ip_network

from django.contrib.postgres.fields import ArrayField
from django.db import models

from inventory.machine.interfaces import Ip, Subnet, reserved_in
from inventory.models.sites import FailureDomain, Site


class Network(models.Model):
    """A subnet that gives addresses to hosts. No two of one site overlap."""

    name = models.CharField(max_length=63, unique=True)
    site = models.ForeignKey(Site, models.PROTECT, related_name="networks")
    failure_domain = models.ForeignKey(FailureDomain, models.PROTECT, null=True, related_name="networks")
    cidr = models.CharField(max_length=43)
    vlan = models.PositiveSmallIntegerField(null=True)
    gateway = models.CharField(max_length=39, null=True)
    dns = ArrayField(models.CharField(max_length=39), default=list)
    # The first and last address to give, joined by a hyphen. Null is the whole subnet.
    range = models.CharField(max_length=79, null=True)

    def __str__(self) -> str:
        return self.name

    @property
    def subnet(self) -> Subnet:
        return ip_network(self.cidr)

    @property
    def bounds(self) -> tuple[Ip, Ip]:
        if not self.range:
            return self.subnet[0], self.subnet[-1]
        first, last = self.range.split("-")
        return ip_address(first), ip_address(last)

    @property
    def never_given(self) -> set[Ip]:
        """Return the addresses that it passes over: the subnet's own, the gateway and the DNS servers."""
        return reserved_in(self.subnet) | {ip_address(each) for each in (self.gateway, *self.dns) if each}

    def gives(self, ip: Ip) -> bool:
        first, last = self.bounds
        return ip.version == first.version and int(first) <= int(ip) <= int(last)

    @property
    def size(self) -> int:
        """Return how many addresses it can give in all."""
        first, last = self.bounds
        return int(last) - int(first) + 1 - sum(map(self.gives, self.never_given))

    @property
    def used_ips(self) -> list[str]:
        """Return the addresses that hosts have. A list's query brings them along as `listed_ips`."""
        listed = getattr(self, "listed_ips", None)
        return list(self.addresses.values_list("ip", flat=True)) if listed is None else listed

    @property
    def free(self) -> int:
        (first, last), used = self.bounds, set(map(ip_address, self.used_ips)) - self.never_given
        return self.size - sum(int(first) <= int(ip) <= int(last) for ip in used)


class Address(models.Model):
    """An IP address that one host has. Its constraint is what keeps any other host of the site from having it."""

    # Null if the host was forgotten while it may have run a system. `former_host` is then its name.
    host = models.ForeignKey("Host", models.CASCADE, null=True, related_name="addresses")
    former_host = models.CharField(max_length=255, blank=True, default="", db_default="")
    # Empty if the host's interfaces do not list the address, and it is held because a system may be using it.
    interface = models.CharField(max_length=64, blank=True)
    # The network that it lies in, whether it is static or was given by that network.
    network = models.ForeignKey(Network, models.SET_NULL, null=True, related_name="addresses")
    site = models.ForeignKey(Site, models.CASCADE, related_name="+", db_index=False)
    ip = models.GenericIPAddressField()
    prefix = models.PositiveSmallIntegerField(null=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["site", "ip"], name="address_in_site")]

    def __str__(self) -> str:
        return self.ip

    @property
    def host_name(self) -> str:
        return self.host.name if self.host else self.former_host

    @property
    def held(self) -> bool:
        return not self.interface
