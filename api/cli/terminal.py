"""What every command tells the terminal."""

BAD_INPUT, NOT_CONVERGED, INTERRUPTED = 2, 3, 130


def printable(text: str) -> str:
    """With control characters spelt out, so that a name cannot drive the terminal."""
    return "".join(x if x.isprintable() or x in "\n\t" else repr(x)[1:-1] for x in text)
