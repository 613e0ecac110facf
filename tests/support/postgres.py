"""A private PostgreSQL for one run of the tests, started when a test first needs the database."""

import shutil

import pytest

from deploy.embedded.paths import DataDir, default_data_dir
from deploy.embedded.postgres import Postgres

# Read now, before any test changes the environment: `tests.settings` has just chosen it.
DATA = DataDir(default_data_dir())


@pytest.fixture(scope="session")
def postgres():
    assert DATA.root.name.startswith("ironyard-tests-"), "run the tests with --ds=tests.settings"
    DATA.root.mkdir(mode=0o700)
    server = Postgres(DATA, durable=False)
    try:
        server.start()
        server.wait_until_ready()
        yield server
    finally:
        server.stop()
        shutil.rmtree(DATA.root)


@pytest.fixture(scope="session")
def django_db_modify_db_settings(postgres):
    """pytest-django asks for this before it creates the test database."""


@pytest.fixture(scope="session")
def django_db_keepdb():
    """The whole server is thrown away, so there is no need to drop the database, which a stray thread could block."""
    return True
