"""A small font for figures. Each PDF cuts its glyphs out of the font, which for all of DejaVu Sans is slow."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from fontTools import subset, ttLib
from matplotlib import font_manager

WHOLE_FONT = "DejaVu Sans"
_USUAL = "".join(map(chr, range(32, 127))) + "\N{MINUS SIGN}"


@contextmanager
def quick_fonts() -> Iterator[list[str]]:
    """Font families, valid inside the block: the usual characters alone, and then the whole font for any other."""
    with TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        # matplotlib remembers where it found a family, so each file needs a name of its own.
        entry = font_manager.FontEntry(fname=str(Path(folder, "usual.ttf")), name=Path(folder).name, size="scalable")
        cutter = subset.Subsetter(
            subset.Options(legacy_kern=True, drop_tables=["FFTM", "GDEF", "GPOS", "GSUB", "MATH"])
        )
        cutter.populate(text=_USUAL)
        whole = font_manager.FontProperties(family=WHOLE_FONT, style="normal", weight="normal")
        with ttLib.TTFont(str(font_manager.findfont(whole)), recalcTimestamp=False) as font:
            cutter.subset(font)
            font.save(entry.fname)
        known = font_manager.fontManager.ttflist
        known.append(entry)
        try:
            yield [entry.name, WHOLE_FONT]
        finally:
            known.remove(entry)
