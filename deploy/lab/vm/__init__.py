"""The lab's virtual machines are QEMU guests that boot the real ironic-python-agent and a real Debian."""
