"""The lab's pinned virtual environments, and the plans that ask for the oldest Ironic."""

import pytest

from deploy.lab import environments
from deploy.lab.errors import LabError
from deploy.lab.plan import IronicPlan


def test_a_failed_installation_quotes_pip_and_is_not_taken_for_done(subprocesses, tmp_path, monkeypatch):
    monkeypatch.setenv("IRONYARD_PROGRAMS_DIR", str(tmp_path / "programs"))
    monkeypatch.setattr(environments, "PINS", tmp_path)
    environment = environments.PinnedEnvironment("sample", "the sample")
    environment.pins.write_text("--no-index\nflask==0\n")

    with pytest.raises(LabError, match=r"(?s)Cannot install the sample.*flask==0"):
        environment.prepare()

    failed = environment.directory
    assert not (failed / ".complete").exists()
    environment.pins.write_text("flask==1\n")
    assert environment.directory != failed


@pytest.mark.parametrize(
    "fields",
    [{"release": "2023.1"}, {"release": "oldest", "discovery": True}, {"release": "oldest", "real_agent": True}],
)
def test_a_plan_that_no_release_in_the_lab_can_follow_is_refused(fields):
    with pytest.raises(LabError, match="release"):
        IronicPlan("old", "ams", **fields)
