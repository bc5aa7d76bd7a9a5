"""Users' text on its way to a terminal."""


def printable(text: str) -> str:
    """The text with each control character written as its escape, so that a terminal obeys none."""
    return "".join(mark if mark.isprintable() else repr(mark)[1:-1] for mark in text)
