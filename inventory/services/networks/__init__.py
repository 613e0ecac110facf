"""Networks, and the addresses that hosts are given."""
