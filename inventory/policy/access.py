"""Who is acting, and what their grants let them see and do."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import TypeVar

from django.contrib.auth.models import User
from django.db.models import Model, QuerySet

from inventory.base.errors import Forbidden
from inventory.base.prepared import Lookup, look_up
from inventory.models import Role, Site

_GRANTS = Lookup("grants", "SELECT role, site_id FROM inventory_grant WHERE user_id = $1")
_RANK = {Role.VIEWER: 1, Role.OPERATOR: 2, Role.ADMIN: 3}

# Stands for the name of a cluster that the viewer may not open. Null would say that its host is free.
HIDDEN = "(hidden)"

M = TypeVar("M", bound=Model)


@dataclass(frozen=True)
class Actor:
    name: str
    # Each is a role and a site's id; no site means all sites.
    grants: frozenset[tuple[Role, int | None]]
    user_id: int | None = None
    # It is the controller, and asks for what BareMetalHosts say.
    for_resources: bool = False

    @classmethod
    def for_user(cls, user: User) -> "Actor":
        (granted,) = look_up(user.pk, _GRANTS)
        grants: set[tuple[Role, int | None]] = {(Role(role), site) for role, site in granted}
        if user.is_superuser:
            grants.add((Role.ADMIN, None))
        return cls(user.username, frozenset(grants if user.is_active else ()), user.pk)

    @property
    def site_ids(self) -> list[int]:
        """Return the sites for which the actor has a grant by name."""
        return [site for _, site in self.grants if site is not None]

    def may(self, role: Role, site_id: int | None = None) -> bool:
        """Return whether the actor holds the role for the site, or for all sites if none is given."""
        return any(_RANK[held] >= _RANK[role] and site in (None, site_id) for held, site in self.grants)

    def sees_all(self, site_ids: Iterable[int]) -> bool:
        """Return whether the actor sees each of these sites, which is needed to see anything that spans them."""
        return all(self.may(Role.VIEWER, site_id) for site_id in site_ids)

    def lacks(self, role: Role, site: Site | None = None) -> Forbidden | None:
        if self.may(role, site.pk if site else None):
            return None
        where = f"site {site.name}" if site else "all sites"
        return Forbidden(f"This needs the {role} role for {where}. Ask an administrator for it.")

    def lacks_any(self, role: Role, sites: Iterable[Site | None]) -> Forbidden | None:
        return next(filter(None, (self.lacks(role, site) for site in sites)), None)

    def require(self, role: Role, site: Site | None = None) -> None:
        if refusal := self.lacks(role, site):
            raise refusal

    def require_each(self, role: Role, sites: Iterable[Site | None]) -> None:
        if refusal := self.lacks_any(role, sites):
            raise refusal

    def may_anywhere(self, role: Role) -> bool:
        return any(self.may(role, site_id) for _, site_id in self.grants)

    def lacks_anywhere(self, role: Role) -> Forbidden | None:
        """Return the refusal for someone who has this role for no site."""
        if self.may_anywhere(role):
            return None
        return Forbidden(f"This needs the {role} role for a site. Ask an administrator for it.")

    def require_anywhere(self, role: Role) -> None:
        """Require the role for at least one site.

        Call this before validating a request whose sites are not known yet.
        """
        if refusal := self.lacks_anywhere(role):
            raise refusal

    def require_for_body(self, role: Role, data: object) -> None:
        """Check the role for the `site` or `sites` that a body names, before the body is validated."""
        if self.may(role):
            return
        given = data.get("sites", [data.get("site")]) if isinstance(data, Mapping) else []
        names = [name for name in given[:100] if isinstance(name, str)] if isinstance(given, list) else []
        self.require_each(role, Site.objects.filter(name__in=filter(str.isprintable, names)).order_by("name"))
        self.require_anywhere(role)

    def visible(self, rows: QuerySet[M], site_field: str = "site") -> QuerySet[M]:
        if self.may(Role.VIEWER):
            return rows
        return rows.filter(**{f"{site_field}__in": self.site_ids})


# No user can have this name: it has a character that user names may not.
SYSTEM = Actor("(ironyard)", frozenset({(Role.ADMIN, None)}))
