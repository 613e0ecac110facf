"""This package connects to Temporal, and keeps its search attributes and schedules."""
