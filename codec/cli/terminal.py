"""Text for a terminal."""

import sys


def printable(text: str) -> str:
    """One line, with control characters spelt out: names come from files that anyone may have made."""
    return "".join(letter if letter.isprintable() else letter.encode("unicode_escape").decode() for letter in text)


def tell(message: str) -> None:
    print(printable(message), file=sys.stderr)
