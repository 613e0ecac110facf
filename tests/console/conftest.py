import pytest

from tests.support.web.clients import client_for


@pytest.fixture
def api(db):
    """An admin of all sites, with a token."""
    return client_for("root", "admin")
