"""How a process proves itself to a Temporal cluster, and checks that cluster. Settings import this."""

from dataclasses import dataclass, field
from pathlib import Path


@dataclass(frozen=True)
class TemporalSecurity:
    tls: bool = False
    ca: Path | None = None
    cert: Path | None = None
    key: Path | None = None
    server_name: str | None = None
    api_key: str | None = field(default=None, repr=False)
