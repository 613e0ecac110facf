"""Backups and keys, by the commands. tests/e2e restores a fleet that has gone on meanwhile."""

import shutil
import zipfile

import pytest

from deploy.keys import new_key
from tests.support.backups import BACKUPS
from tests.support.installation import run_ironyard

pytestmark = pytest.mark.usefixtures("subprocesses")
USE_A_SITE_ID = "site = Site.objects.create(name='gone'); print(site.pk); site.delete()"
AWAIT_A_MIGRATION = "from django.core import management; management.call_command('migrate', 'sessions', 'zero', '-v0')"
READ_PASSWORD = "print(Host.objects.get(name='running').bmc_password)"


def refusal(*arguments, **variables):
    done = run_ironyard(*arguments, **variables)
    assert done.returncode == 1 and len(done.stderr.splitlines()) == 1, done.stderr
    return done.stderr


def in_shell(data, *lines):
    done = run_ironyard("manage", "--data-dir", data, "shell", "-v", "0", "-c", "; ".join(lines))
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


def altered(path, change):
    with zipfile.ZipFile(BACKUPS[-1]) as original, zipfile.ZipFile(path, "w") as copy:
        for name in original.namelist():
            copy.writestr(name, change(name, original.read(name)))
    return path


def test_a_key_is_rotated_and_a_backup_without_it_needs_the_right_one(tmp_path):
    data, copy, file = tmp_path / "data", tmp_path / "copy", tmp_path / "backup.zip"
    restored = run_ironyard("restore", BACKUPS[-1], "--data-dir", data)
    assert restored.returncode == 0 and "holds dead BMC passwords" in restored.stdout
    assert "holds an installation" in refusal("restore", BACKUPS[-1], "--data-dir", data)
    old_key = (data / "encryption.keys").read_text().strip()

    assert run_ironyard("rotate-key", "--data-dir", data).returncode == 0
    assert (data / "retired.keys").read_text().split() == [old_key]
    (deleted_id,) = in_shell(data, USE_A_SITE_ID, AWAIT_A_MIGRATION)
    assert "not the one" in refusal("backup", file, "--data-dir", data, IRONYARD_ENCRYPTION_KEYS=old_key)
    assert "cannot be restored without it" in run_ironyard("backup", file, "--data-dir", data, "--without-key").stderr
    assert file.stat().st_mode & 0o777 == 0o600 and "exists already" in refusal("backup", file, "--data-dir", data)

    assert "does not hold its encryption key" in refusal("restore", file, "--data-dir", copy)
    assert "another encryption key" in refusal("restore", file, "--data-dir", copy, IRONYARD_ENCRYPTION_KEYS=new_key())
    shutil.copy(data / "encryption.keys", copy)
    assert run_ironyard("restore", file, "--data-dir", copy).returncode == 0
    assert in_shell(copy, READ_PASSWORD, USE_A_SITE_ID) == ["marker-password", str(int(deleted_id) + 1)]
    assert run_ironyard("bmc-password", "ams", "running", "--data-dir", copy).stdout.split()[-1] == "marker-password"


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda name, content: b"" if name == "tables/inventory_site" else content, "damaged"),
        (lambda name, content: content.replace(b"0001_initial", b"9999_future"), "newer Ironyard"),
    ],
    ids=["rows missing", "from the future"],
)
def test_a_backup_that_cannot_be_restored_leaves_no_installation(tmp_path, change, words):
    data = tmp_path / "data"

    assert words in refusal("restore", altered(tmp_path / "altered.zip", change), "--data-dir", data)

    assert {path.name for path in data.iterdir()} <= {"ironyard.lock", "processes.json"}


def test_a_file_that_is_no_backup_is_refused(tmp_path):
    (cut := tmp_path / "cut.zip").write_bytes(BACKUPS[-1].read_bytes()[:2000])

    assert "is not a backup" in refusal("restore", cut, "--data-dir", tmp_path / "data")
