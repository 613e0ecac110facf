"""This module defines the error for whatever keeps an installation from starting."""


class SetupError(Exception):
    """Setup has failed. The message is one line for the person at the terminal: the cause, then the next step."""
