"""These pages show, create and change clusters."""
