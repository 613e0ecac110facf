"""The error for whatever keeps an installation from starting."""


class SetupError(Exception):
    """One line for the person at the terminal: the cause, then the next step."""
