"""Discovery rules and ignored machines. The inbox itself is `hosts/?state=discovered`."""

from console import filters
from console.api.base import Editable, Removable
from inventory.models import DiscoveryRule, FormerHost
from inventory.schemas.discovery import DiscoveryRuleSchema, FormerHostSchema, IgnoredMachineSchema
from inventory.services import discovery_rules, inbox


class DiscoveryRules(Editable, Removable):
    """What each site does with the machines that are discovered from now on. Only an administrator sets them."""

    queryset = DiscoveryRule.objects.none()
    serializer_class = DiscoveryRuleSchema
    filterset_class = filters.SiteFilters
    order = ("priority", "name")
    visible = discovery_rules.visible_rules
    find = discovery_rules.get_rule
    add = discovery_rules.create_rule
    edit = discovery_rules.edit_rule
    remove = discovery_rules.delete_rule


class IgnoredMachines(Removable):
    """Machines that stay out of the inbox. Deleting one lets it back in."""

    queryset = FormerHost.objects.none()
    serializer_class = IgnoredMachineSchema
    filterset_class = filters.SiteFilters
    order = ("name", "id")
    lookup_field = "id"
    lookup_value_converter = "uuid"
    visible = inbox.visible_ignored
    find = inbox.get_ignored
    remove = inbox.stop_ignoring


class FormerHosts(IgnoredMachines):
    """How machines whose records are gone are known again. Once one is deleted, a discovery rule may erase it."""

    serializer_class = FormerHostSchema  # type: ignore[assignment]
    visible = inbox.visible_former_hosts
    find = inbox.get_former_host
    remove = inbox.delete_former_host
