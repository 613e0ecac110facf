"""`ironyard up` as a user runs it, driven through its API alone."""

import pytest

from tests.support.api import Api
from tests.support.installation import Installation


@pytest.fixture(scope="package")
def api(lab, tmp_path_factory):
    with Installation(tmp_path_factory.mktemp("e2e") / "data") as installation:
        client = Api(installation)
        for name in ("ams-1", "fra-1"):
            real = lab.ironics[name]
            client.create("sites", name=real.site)
            fields = {
                key: getattr(real, key)
                for key in ("name", "site", "url", "auth", "username", "password", "driver_info")
            }
            client.create("ironics", poll_seconds=1, **fields)
        image = lab.images["debian-12"]
        client.create("images", name="debian", url=image.url, checksum=image.checksum, format=image.format)
        yield client


@pytest.fixture(autouse=True)
def no_hosts_left(api, machines):
    yield
    api.run("forget", api.get("hosts/")["results"])
    # Otherwise the next test's record of the same machine would be taken to run what this one installed.
    for former in api.get("former-hosts/")["results"]:
        api.call("DELETE", f"former-hosts/{former['id']}/", expect=204)
