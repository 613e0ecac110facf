import pytest

from inventory.policy.access import SYSTEM
from inventory.services.accounts import user_accounts
from tests.support.web.server import Server


@pytest.fixture(scope="module")
def server(django_db_setup, tmp_path_factory):
    with Server(tmp_path_factory.mktemp("web") / "log", TEMPORAL_UI_URL="http://127.0.0.1:1") as server:
        yield server


@pytest.fixture
def visit(transactional_db, server, page):
    """Signs in by link, and gives a function that opens a path and waits until the page is live."""
    code = user_accounts.issue_sign_in_code(SYSTEM, user_accounts.ensure_administrator().username)
    page.goto(f"{server.url}/sign-in/{code}/")

    def visit(path):
        page.goto(server.url + path)
        page.locator("#connection[data-state=live]").wait_for()

    yield visit
    # So that it asks the server nothing while the database is being emptied.
    page.close()
