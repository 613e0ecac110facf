"""Generates passwords that BMCs of every common make accept."""

import secrets
import string
from itertools import pairwise

# IPMI shares the account, and its older version ends at 16 characters. Some BMCs cut longer ones without saying so.
USUAL_LENGTH = 16
# BMCs disagree on most other punctuation, and shells and URLs give it a meaning.
_CLASSES = (string.ascii_uppercase, string.ascii_lowercase, string.digits, "-_")


def generate_password(min_length: int = 0, max_length: int = 0) -> str:
    """Return a password that begins with a letter, has each class of character, and has no repeat or sequence."""
    length = max(min(USUAL_LENGTH, max_length or USUAL_LENGTH), min(min_length, 128), len(_CLASSES))
    while True:
        password = "".join(secrets.choice("".join(_CLASSES)) for _ in range(length))
        has_each_class = all(set(password) & set(characters) for characters in _CLASSES)
        has_run = any(abs(ord(one) - ord(other)) <= 1 for one, other in pairwise(password.lower()))
        if password[0].isalpha() and has_each_class and not has_run:
            return password
