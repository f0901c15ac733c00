"""Comparing names as people mean them."""

import unicodedata


def folded(name: str) -> str:
    """Without letter case, extra spaces or a choice of Unicode form."""
    # Folding the case can undo the form, so that is settled on both sides of it.
    return " ".join(
        unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", name).casefold()).split()
    )
