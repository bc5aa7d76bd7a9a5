"""The figures' font."""

import atexit
import shutil
import tempfile
from functools import cache
from pathlib import Path

import matplotlib
from fontTools import subset
from matplotlib.font_manager import FontEntry, fontManager

_FULL, _SLIM = "DejaVu Sans", "DejaVu Sans, slim"
# ASCII, and the Latin-1, Greek, punctuation, superscripts and signs that labels use.
_CHARACTERS = subset.parse_unicodes("20-7e,b1-b9,d7,e9,3b1,3b8,3c3,2013,2026,2070-207b,2212,221e")


@cache
def font_families() -> list[str]:
    """DejaVu Sans cut down to the usual characters, then the whole of it for any other.

    Each PDF embeds a subset of its font. Cutting that from the whole font takes longer than all the drawing.
    """
    options = subset.Options(layout_features=[], legacy_kern=True, glyph_names=True, notdef_outline=True)
    options.drop_tables += ["FFTM", "GDEF", "GPOS", "GSUB", "MATH"]
    folder = Path(tempfile.mkdtemp(prefix="study-font-"))
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    with subset.load_font(Path(matplotlib.get_data_path(), "fonts/ttf/DejaVuSans.ttf"), options) as font:
        subsetter = subset.Subsetter(options)
        subsetter.populate(unicodes=_CHARACTERS)
        subsetter.subset(font)
        subset.save_font(font, folder / "slim.ttf", options)
    fontManager.ttflist.append(FontEntry(str(folder / "slim.ttf"), name=_SLIM, weight=400, size="scalable"))
    return [_SLIM, _FULL]
