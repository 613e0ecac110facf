import time
from types import SimpleNamespace

import pytest

from deploy.cli.client import waiting
from tests.cli.shell import Shell
from tests.support.builders import fleet
from tests.support.web.clients import token_for
from tests.support.web.server import Server


@pytest.fixture(scope="package")
def server(subprocesses, django_db_setup, tmp_path_factory):
    with Server(tmp_path_factory.mktemp("web") / "log") as server:
        yield server


@pytest.fixture
def shell(server, transactional_db):
    fleet.make_site("ams")
    return Shell(server.url, token_for("root", "admin"))


@pytest.fixture
def hosts(shell):
    """Three available hosts of one Ironic, and an image."""
    ironic = fleet.make_ironic()
    fleet.make_image()
    return [fleet.make_host(f"web-{number}", state="available", ironic=ironic) for number in (1, 2, 3)]


@pytest.fixture
def stages(monkeypatch):
    """Each pause of a wait runs the next function in this list, in place of a worker."""
    stages = []
    monkeypatch.setattr(waiting, "time", SimpleNamespace(monotonic=time.monotonic, sleep=lambda _: stages.pop(0)()))
    return stages
