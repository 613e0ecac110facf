"""The backups that earlier releases wrote."""

from pathlib import Path

BACKUPS = sorted(Path(__file__).parent.parent.glob("stored/*.zip"))
