"""How much a file may hold. Each limit leaves room for 50,000 hosts in any format."""

MIB = 2**20

MAX_BYTES = 128 * MIB
MAX_HOSTS = 100_000
