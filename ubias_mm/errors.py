"""How bad input is reported."""

from collections.abc import Sequence

MOST_LISTED = 200


class UbiasError(ValueError):
    """Bad input. The message names the file, the cause and the remedy."""


class UbiasWarning(UserWarning):
    """Something that the owner should know, though the work goes on."""


def listing(lines: Sequence[object], most: int = MOST_LISTED) -> str:
    """An indented list for an error message, cut after `most` entries."""
    shown = [f"\n  {line}" for line in lines[:most]]
    if len(lines) > most:
        shown.append(f"\n  ... and {len(lines) - most:,} more")
    return "".join(shown) + "\n"
