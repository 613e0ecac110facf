"""The BareMetalHost controller. `inventory.metal3` makes its decisions."""
