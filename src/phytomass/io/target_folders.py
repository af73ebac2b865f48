"""Name the subfolder of each target, so that the name is safe on every operating system."""

import re
import unicodedata
from collections.abc import Iterable
from itertools import count

from phytomass.io import outputs

MAX_LENGTH = 40  # characters
# Windows keeps these names for devices, and earlier results are moved to previous-<time>.
_UNUSABLE = re.compile(r"con|prn|aux|nul|com\d|lpt\d|previous-.*|", re.IGNORECASE)


def folder_names(targets: Iterable[str]) -> dict[str, str]:
    """Return a different name for each target, even where letter case is ignored.

    >>> list(folder_names(["AGB (t/ha)", "agb t ha", "model", "../x"]).values())
    ['AGB_t_ha', 'agb_t_ha_2', 'model_2', 'x']
    """
    taken = {*outputs.OUTPUTS, *outputs.FOLDERS}
    folders = {}
    for target in targets:
        stem = re.sub(r"[^\w-]+", "_", unicodedata.normalize("NFKC", target))
        stem = stem.strip("_-")[:MAX_LENGTH]
        stem = f"target_{stem}".rstrip("_") if _UNUSABLE.fullmatch(stem) else stem
        names = (f"{stem}_{number}" if number > 1 else stem for number in count(1))
        folders[target] = next(name for name in names if name.casefold() not in taken)
        taken.add(folders[target].casefold())
    return folders
