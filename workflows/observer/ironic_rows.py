"""Keeps the observer's Ironics up to date. It asks several times a second, so only rows that changed are loaded."""

from inventory.base.row_versions import row_version
from inventory.models import Ironic, Site


class IronicRows:
    def __init__(self) -> None:
        self._ironics: dict[int, Ironic] = {}
        self._versions: set[tuple[int, str, str, str]] = set()

    def current(self) -> dict[int, Ironic]:
        """Return every Ironic with its site, by id."""
        # The site's name joins its table.
        versions = set(Ironic.objects.values_list("pk", "site__name", row_version(Ironic), row_version(Site)))
        unchanged = {pk: self._ironics[pk] for pk, *_ in versions & self._versions if pk in self._ironics}
        # A sweep that needs one of the large columns loads it.
        rows = Ironic.objects.select_related("site").defer("drivers", "assessment")
        self._ironics = unchanged | rows.in_bulk([pk for pk, *_ in versions if pk not in unchanged])
        self._versions = versions
        return self._ironics
