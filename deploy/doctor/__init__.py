"""This package holds the checks of `ironyard doctor`."""
