"""This middleware applies to every request, whichever view answers it."""
