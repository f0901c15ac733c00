"""How bad input is reported."""

from collections.abc import Sequence

MOST_LISTED = 20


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


def in_a_line(names: Sequence[object], most: int = 10) -> str:
    """Names within a sentence, cut after `most` of them."""
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(map(str, names[:most])) + rest


def root_cause(error: BaseException) -> BaseException:
    """The error that began a chain. Importers often wrap it in one that says much less."""
    while cause := error.__cause__ or (None if error.__suppress_context__ else error.__context__):
        error = cause
    return error
