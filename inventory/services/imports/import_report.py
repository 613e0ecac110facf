"""What an import did, or would do. It holds no secret."""

import json
from collections import Counter
from dataclasses import dataclass, field
from hashlib import sha256
from typing import Any
from uuid import UUID

from inventory.base.errors import InvalidInput
from inventory.formats import Reading
from inventory.serializers.imports import OUTCOMES


class RowRefused(Exception):
    """One row cannot be imported. The message gives the cause and the next step."""


@dataclass(slots=True)
class Row:
    where: str
    name: str
    site: str | None = None
    outcome: str = "refused"
    id: UUID | None = None
    changes: dict[str, Any] = field(default_factory=dict)

    def as_json(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.__slots__} | {"id": self.id and str(self.id)}


@dataclass
class Report:
    # Its problems are the file's own, and then those that the records add.
    reading: Reading
    rows: list[Row]
    imported: bool = False
    ready: dict[str, list[UUID]] = field(default_factory=lambda: {"enroll": [], "adopt": []})

    @property
    def counts(self) -> dict[str, int]:
        return dict.fromkeys(OUTCOMES, 0) | Counter(row.outcome for row in self.rows)

    @property
    def unusable(self) -> bool:
        """Return whether skipping the bad rows would leave nothing."""
        spoilt = any(problem.whole_file for problem in self.reading.errors)
        return spoilt or all(row.outcome == "refused" for row in self.rows)

    @property
    def plan(self) -> str:
        """Return a digest that is equal for two reports that promise the same changes."""
        promised = [(row.name, row.site, row.outcome, row.id, row.changes) for row in self.rows]
        return sha256(json.dumps(promised, default=str, sort_keys=True).encode()).hexdigest()

    def as_json(self) -> dict[str, Any]:
        return self.reading.as_json() | {
            "imported": self.imported,
            "counts": self.counts,
            "rows": [row.as_json() for row in self.rows],
            "ready": {kind: list(map(str, ids)) for kind, ids in self.ready.items()},
        }


class ImportRefused(InvalidInput):
    code = "import_refused"

    def __init__(self, report: Report, cause: str, *, code: str | None = None) -> None:
        super().__init__({"file": [cause]}, code=code)
        self.report = report
        self.detail = f"{cause} Nothing was changed."
