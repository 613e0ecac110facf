"""Checks that a text is the Ignition that the OpenShift installer made for a role. No message repeats any of it."""

import json
import re
from typing import Any

from inventory.formats.documents import find, find_list, find_text

FILE_NAMES = {"control_plane": "master.ign", "worker": "worker.ign"}
# bootstrap.ign has the pull secret and the cluster's keys, under these paths.
_BOOTSTRAP_PATHS = ("/root/.docker/", "/opt/openshift/")


def ignition_problem(text: Any, role: str) -> str | None:
    advice = f"Give the installer's {FILE_NAMES[role]}."
    try:
        config = json.loads(text)
        version = find_text(config, "ignition", "version")
        paths = [find_text(file, "path") for file in find_list(config, "storage", "files")]
        # Version 2 has `append` where version 3 has `merge`.
        merged = [each for key in ("merge", "append") for each in find_list(config, "ignition", "config", key)]
        sources = [find_text(each, "source") for each in (*merged, find(config, "ignition", "config", "replace"))]
    except json.JSONDecodeError as error:
        return f"This is not valid JSON at line {error.lineno}, so it is not Ignition. {advice}"
    except (ValueError, TypeError, RecursionError):
        return f"This is not Ignition. {advice}"
    if not re.fullmatch(r"[23]\.\d+\.\d+(-experimental)?", version):
        return f"This is not Ignition: it has no ignition.version, such as 3.2.0. {advice}"
    if any(path.startswith(_BOOTSTRAP_PATHS) for path in paths):
        return f"This is the bootstrap machine's Ignition, which holds the pull secret. {advice}"
    other = "worker" if role == "control_plane" else "master"
    if any(source.endswith(f"/config/{other}") for source in sources):
        return f"This is {other}.ign, so the machine would take the wrong role. {advice}"
    return None
