from tests.inventory.conftest import records  # noqa: F401
