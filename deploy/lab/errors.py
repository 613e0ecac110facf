class LabError(Exception):
    """The lab cannot do what was asked. The message says why."""
