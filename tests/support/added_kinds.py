"""Adds the toy kinds for the length of one test."""

import runpy
from contextlib import ExitStack
from importlib import import_module
from pathlib import Path
from unittest.mock import patch

import pytest
from django.conf import settings

from console.pages.operations.action_forms import FORMS
from inventory.policy.actions import ACTIONS, HOST_ACTIONS, PUBLIC_ACTIONS
from inventory.policy.steps import STEPS
from workflows.steps.registry import STEP_FUNCTIONS


@pytest.fixture
def toy_kinds():
    """Name this before `fleet`, whose worker registers an activity for each step as it starts."""
    # The pages must load without the toy kinds, since they read the table and register forms as they do.
    import_module(settings.ROOT_URLCONF)
    with ExitStack() as stack:
        for table in (ACTIONS, PUBLIC_ACTIONS, HOST_ACTIONS, STEPS, STEP_FUNCTIONS, FORMS):
            stack.enter_context(patch.dict(table))
        runpy.run_path(str(Path(__file__).with_name("toy_kinds.py")))
        yield
