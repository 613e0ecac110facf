"""These paths say where an installation keeps things. Nothing here touches the disk, so settings may use it."""

import hashlib
import os
from dataclasses import dataclass
from pathlib import Path

SOCKET_NAME = ".s.PGSQL.5432"
# The smallest limit among the systems that we run on (macOS; Linux allows 107).
LONGEST_SOCKET_PATH = 103


def default_data_dir() -> Path:
    if configured := os.environ.get("IRONYARD_DATA_DIR"):
        return Path(configured).expanduser().resolve()
    return (Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local/share") / "ironyard").resolve()


def programs_dir() -> Path:
    """Return the directory for fetched programs, which all of a user's data directories share."""
    if configured := os.environ.get("IRONYARD_PROGRAMS_DIR"):
        return Path(configured).expanduser().resolve()
    if os.geteuid() == 0:
        # PostgreSQL runs as another user, who cannot enter root's home.
        return Path("/var/cache/ironyard")
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "ironyard"


@dataclass(frozen=True)
class DataDir:
    root: Path

    @property
    def endpoints(self) -> Path:
        return self.root / "endpoints.json"

    @property
    def encryption_keys(self) -> Path:
        return self.root / "encryption.keys"

    @property
    def retired_keys(self) -> Path:
        return self.root / "retired.keys"

    @property
    def restoring(self) -> Path:
        """Return the marker file that exists while a restore is under way, and after one that was killed."""
        return self.root / "restoring"

    @property
    def token(self) -> Path:
        return self.root / "admin.token"

    @property
    def lock(self) -> Path:
        return self.root / "ironyard.lock"

    @property
    def addresses(self) -> Path:
        return self.root / "addresses.json"

    @property
    def processes(self) -> Path:
        return self.root / "processes.json"

    @property
    def logs(self) -> Path:
        return self.root / "logs"

    @property
    def temporal(self) -> Path:
        return self.root / "temporal"

    @property
    def postgres(self) -> Path:
        return self.root / "postgres"

    @property
    def postgres_data(self) -> Path:
        return self.postgres / "data"

    @property
    def postgres_socket_dir(self) -> Path:
        """Return the directory of PostgreSQL's socket, whose parent only the owner can enter.

        It is inside the data directory, unless a socket cannot have that path.
        """
        inside = self.postgres / "socket"
        # libpq reads a comma as a list of hosts.
        if len(os.fsencode(inside / SOCKET_NAME)) <= LONGEST_SOCKET_PATH and "," not in str(inside):
            return inside
        # Not TMPDIR, which may be long too, and differs from one shell to the next.
        digest = hashlib.sha256(os.fsencode(self.root)).hexdigest()[:16]
        return Path(f"/tmp/ironyard-{os.geteuid()}-{digest}/socket")
