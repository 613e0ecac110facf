"""A private PostgreSQL for one run of the tests, started when a test first needs the database."""

import shutil

import pytest
from django.db import connection, transaction
from django.test import TransactionTestCase

from deploy.embedded.paths import DataDir, default_data_dir
from deploy.embedded.postgres import Postgres

# Read now, before any test changes the environment: `tests.settings` has just chosen it.
DATA = DataDir(default_data_dir())
DJANGOS_FLUSH = TransactionTestCase._fixture_teardown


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


def pytest_runtest_setup(item):
    # Only where there are few rows: deleting thousands would leave the planner with wrong figures.
    TransactionTestCase._fixture_teardown = _delete_all_rows if "fleet" in item.fixturenames else DJANGOS_FLUSH


def _delete_all_rows(test_case):
    """Django's own flush makes new files for every table and index, and then makes its permissions again."""
    tables = set(connection.introspection.django_table_names()) - {"auth_permission", "django_content_type"}
    names = sorted(map(connection.ops.quote_name, tables))
    with transaction.atomic(), connection.cursor() as cursor:
        cursor.execute(
            f"LOCK {', '.join(names)} IN EXCLUSIVE MODE; " + "".join(f"DELETE FROM {each};" for each in names)
        )
