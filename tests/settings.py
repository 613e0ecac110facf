"""The product's settings, with a fixed key and a data directory that belongs to this run of the tests alone."""

import os
import secrets
import tempfile

for _name in [name for name in os.environ if name.startswith("IRONYARD_")]:
    if _name not in ("IRONYARD_PROGRAMS_DIR", "IRONYARD_POSTGRES_USER"):
        del os.environ[_name]

# In the environment, so that a web or worker process that a test starts shares the test's database.
os.environ["IRONYARD_DATA_DIR"] = f"{tempfile.gettempdir()}/ironyard-tests-{secrets.token_hex(6)}"
os.environ["IRONYARD_ENCRYPTION_KEYS"] = "dGhpcy1rZXktaXMtZm9yLXRoZS10ZXN0cy1hbG9uZSE="
# Nothing listens here, so a test without the `temporal` fixture cannot reach somebody's real server.
os.environ["IRONYARD_TEMPORAL_ADDRESS"] = "127.0.0.1:1"

from deploy.settings import *  # noqa: E402, F403
from deploy.settings import DATABASES  # noqa: E402

DATABASES["default"]["TEST"] = {"NAME": DATABASES["default"]["NAME"]}
PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
# Otherwise each test client starts by indexing every static file.
SERVESTATIC_AUTOREFRESH = True
