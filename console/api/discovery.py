"""These views serve discovery rules and ignored machines. The inbox itself is `hosts/?state=discovered`."""

from console import filters
from console.api.base import Editable, Removable
from inventory.models import DiscoveryRule, FormerHost
from inventory.serializers.discovery import DiscoveryRuleSerializer, FormerHostSerializer, IgnoredMachineSerializer
from inventory.services.discovery import discovery_rules, inbox


class DiscoveryRules(Editable, Removable):
    """A discovery rule says what a site does with machines that are discovered from now on.

    Only an admin sets rules.
    """

    queryset = DiscoveryRule.objects.none()
    serializer_class = DiscoveryRuleSerializer
    filterset_class = filters.SiteFilters
    order = ("priority", "name")
    visible = discovery_rules.visible_rules
    find = discovery_rules.get_rule
    add = discovery_rules.create_rule
    edit = discovery_rules.edit_rule
    remove = discovery_rules.delete_rule


class IgnoredMachines(Removable):
    """An ignored machine stays out of the inbox. Deleting its entry lets it back in."""

    queryset = FormerHost.objects.none()
    serializer_class = IgnoredMachineSerializer
    filterset_class = filters.SiteFilters
    order = ("name", "id")
    lookup_field = "id"
    lookup_value_converter = "uuid"
    visible = inbox.visible_ignored
    find = inbox.get_ignored
    remove = inbox.stop_ignoring


class FormerHosts(IgnoredMachines):
    """A former host lets Ironyard recognize a machine whose host is gone.

    Once the entry is deleted, a discovery rule may erase that machine.
    """

    serializer_class = FormerHostSerializer  # type: ignore[assignment]
    visible = inbox.visible_former_hosts
    find = inbox.get_former_host
    remove = inbox.delete_former_host
