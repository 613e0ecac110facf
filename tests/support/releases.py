"""The source of an earlier release, taken from git's history. It runs on the packages that are installed today."""

import io
import shutil
import subprocess
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
FOLDERS = ("console", "deploy", "inventory", "static", "workflows")


def unpack_release(commit, directory):
    """Write the release's source into `directory`, which can then go first on PYTHONPATH."""
    git = ["git", "-C", str(ROOT)]
    if not shutil.which("git") or subprocess.run([*git, "cat-file", "-e", commit], capture_output=True).returncode:
        pytest.skip(
            f"Release {commit[:7]} is not in this copy's git history, as in a shallow clone or a source archive. "
            "Run this test in a full clone, or after `git fetch --unshallow`."
        )
    packed = subprocess.check_output([*git, "archive", "--format=zip", commit, *FOLDERS])
    with zipfile.ZipFile(io.BytesIO(packed)) as archive:
        archive.extractall(directory)
    return directory
