"""The files and folders that their names rule out of a dataset and its release."""

import re

PROBE_STEM = "[bcdfghjklmnpqrst]{16}"
# No plain word is here, since `trash` or `cache` may be a class.
_CLUTTER = {
    "version control": r"\.(git|gitmodules|lfsconfig|svn|hg|bzr|jj|sl|pijul|datalad|dud)|_darcs"
    r"|\.fslckout|.*\.dvc|dvc\.lock",
    "a tool's cache or backup": r"\.(ipynb_checkpoints|cache|huggingface|thumbnails|thumbs|history"
    r"|stversions|snapshots?|zfs|appledouble|picasaoriginals|dropbox\.cache|venv|\w+_cache"
    r"|spotlight-v100|fseventsd|temporaryitems)|__macosx|__pycache__|@eadir|\.@__thumb|\._.+"
    r"|(eh)?thumbs\.db|system volume information",
    "trash": r"\.trash(es|-\d+)?|\$recycle\.bin|[#@]recycle",
    "an unfinished release": r"\..+\.unfinished",
    "private: a probe, or an answer to one": PROBE_STEM + r"\.\w+",
    "private: a rehearsal's sheet": r"rehearsal\.png",
}
_ANY_CLUTTER = re.compile("|".join(_CLUTTER.values()), re.IGNORECASE)


def why_clutter(name: str) -> str | None:
    """Why a file or folder of this name is never published, if so."""
    if not _ANY_CLUTTER.fullmatch(name):
        return None
    return next(why for why, names in _CLUTTER.items() if re.fullmatch(names, name, re.IGNORECASE))
