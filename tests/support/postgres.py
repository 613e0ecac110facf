"""A private PostgreSQL for one run of the tests, started when a test first needs the database."""

import shutil
import threading

import pytest
from django.core.management import call_command
from django.db import connection, connections, transaction

from deploy.embedded.paths import DataDir, default_data_dir
from deploy.embedded.postgres import Postgres
from inventory.models import ChangedHost, Event, Host

# Read now, before any test changes the environment: `tests.settings` has just chosen it.
DATA = DataDir(default_data_dir())
# Deleting thousands of rows would leave the planner with wrong figures.
MOST_ROWS_TO_DELETE = 1000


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


@pytest.fixture
def db(request, django_db_setup):
    """Roll the test back as pytest-django does, unless the test or one of its fixtures asks for `transactional_db`."""
    request.getfixturevalue("transactional_db" if "transactional_db" in request.fixturenames else "db")


@pytest.fixture
def transactional_db(django_db_setup, django_db_blocker):
    """Let the test commit, and empty the tables afterwards. This replaces pytest-django's, whose flush is slower."""
    with django_db_blocker.unblock():
        yield
        _wait_for_sweeps()
        # A new connection has none of the test's settings or locks.
        connections.close_all()
        if Host.objects.count() + Event.objects.count() > MOST_ROWS_TO_DELETE:
            call_command("flush", interactive=False, verbosity=0, reset_sequences=False)
        else:
            _delete_all_rows()
        connections.close_all()


def _wait_for_sweeps():
    """A worker stops without its slowest sweeps, which would deadlock with the flush or write after it."""
    for thread in threading.enumerate():
        if thread.name.startswith("observe-"):
            thread.join(60)


def _delete_all_rows():
    """Django's own flush makes new files for every table and index, and then makes its permissions again."""
    tables = set(connection.introspection.django_table_names()) - {"auth_permission", "django_content_type"}
    # Deleting a host adds a row to the table of changed hosts, so that table is emptied again.
    names = [*sorted(map(connection.ops.quote_name, tables)), ChangedHost._meta.db_table]
    with transaction.atomic(), connection.cursor() as cursor:
        cursor.execute(
            f"LOCK {', '.join(names)} IN EXCLUSIVE MODE; " + "".join(f"DELETE FROM {each};" for each in names)
        )
