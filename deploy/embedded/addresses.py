"""An installation records where it last listened. Restarts keep these ports, and other commands find it by them."""

import json
from dataclasses import asdict, dataclass

from deploy.embedded.files import write_private
from deploy.embedded.paths import DataDir
from deploy.embedded.ports import LOOPBACK, free_port


@dataclass(frozen=True)
class Addresses:
    public_url: str
    temporal_port: int
    temporal_ui_port: int

    @property
    def temporal(self) -> str:
        return f"{LOOPBACK}:{self.temporal_port}"

    @property
    def temporal_ui_url(self) -> str:
        return f"http://{LOOPBACK}:{self.temporal_ui_port}"

    @classmethod
    def load(cls, data: DataDir) -> "Addresses | None":
        try:
            return cls(**json.loads(data.addresses.read_text()))
        except (OSError, ValueError, TypeError):
            return None

    @classmethod
    def choose(cls, data: DataDir, public_url: str, web_port: int) -> "Addresses":
        last = cls.load(data)
        port = free_port(last.temporal_port if last else None, avoid=[web_port])
        return cls(public_url, port, free_port(last.temporal_ui_port if last else None, avoid=[web_port, port]))

    def save(self, data: DataDir) -> None:
        write_private(data.addresses, json.dumps(asdict(self)))
