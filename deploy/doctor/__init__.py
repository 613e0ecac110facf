"""The checks of `ironyard doctor`."""
