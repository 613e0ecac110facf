"""The real Cluster API Provider Metal3 and baremetal-operator, from the folder that METAL3_BINARIES names.

Their webhook servers listen on every address, and no flag narrows that. So each part runs in a pytest of its own, with
its own lab, in a network namespace that has only loopback.
"""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.conformance.programs import CONTENTS, folder

pytestmark = pytest.mark.skipif(
    not os.environ.get("METAL3_BINARIES"), reason="METAL3_BINARIES names no folder. See docs/metal3.md."
)


@pytest.mark.timeout(900)
@pytest.mark.parametrize("part", ["provisioning", "taking_over", "handing_back"])
def test_conformance(own_lab, part, tmp_path_factory, pytestconfig):
    assert not [name for name in CONTENTS if not (folder() / name).exists()], f"{folder()} must hold {CONTENTS}"
    as_user = ["--map-current-user", "--keep-caps"] if os.geteuid() else []
    confined = ["unshare", "--net", *as_user, "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
    options = ["-q", "--tb=short", "--timeout=800", "-p", "no:cacheprovider"]
    options += ["--basetemp", tmp_path_factory.mktemp(part)]
    command = [*confined, sys.executable, "-m", "pytest", *options, Path(__file__).with_name(f"{part}.py")]
    environment = os.environ | {"METAL3_BINARIES": str(folder()), "METAL3_CRDS": str(folder() / "crds")}

    with subprocess.Popen(command, env=environment, cwd=pytestconfig.rootpath, start_new_session=True) as run:
        try:
            assert run.wait() == 0, "See the captured output."
        finally:
            run.send_signal(signal.SIGINT)  # If it still runs, it stops its servers on the way out.
            run.wait()
