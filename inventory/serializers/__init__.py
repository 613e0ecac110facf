"""Serializers validate each object's input, and give the form in which the API and its events show it."""
