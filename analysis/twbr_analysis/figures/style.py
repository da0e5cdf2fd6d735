"""The look that all figures share."""

import io
import logging
import re
import textwrap
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import matplotlib.style
from matplotlib.artist import Artist
from matplotlib.figure import Figure
from matplotlib.font_manager import fontManager

_STYLE: dict[Any, Any] = {
    "text.parse_math": False,  # a `$` in a user's name is a dollar sign
    "font.size": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "grid.color": "#ebebeb",
    "legend.frameon": False,
    "legend.fontsize": 9,
    "figure.constrained_layout.use": True,
    "pdf.fonttype": 42,  # publishers refuse Type 3 fonts
}
# For the letters that Matplotlib's own font lacks: those of Linux, macOS and Windows.
_FALLBACK_FONTS = (
    *("Noto Sans CJK SC", "Noto Sans CJK JP", "Noto Sans SC", "WenQuanYi Micro Hei", "WenQuanYi Zen Hei"),
    *("Droid Sans Fallback", "Noto Sans Devanagari", "Noto Sans Thai"),
    *("PingFang SC", "Hiragino Sans GB", "Arial Unicode MS", "Microsoft YaHei", "Yu Gothic", "Malgun Gothic"),
)
_MISSING_LETTER = re.compile(r"Glyph \d+ .*missing from|Matplotlib currently does not support \w+ natively")


@dataclass(frozen=True)
class Picture:
    title: str
    png: bytes


@contextmanager
def styled(*changes: dict[Any, Any]) -> Iterator[None]:
    """Matplotlib warns of every missing letter in every figure. Here that is said once."""
    installed = set(fontManager.get_font_names())
    fonts = {"font.family": ["sans-serif", *(name for name in _FALLBACK_FONTS if name in installed)]}
    with matplotlib.style.context(["default", _STYLE, fonts, *changes]), warnings.catch_warnings():
        show = warnings.showwarning

        def show_or_condense(message: Warning | str, *details: Any) -> None:
            _say_that_letters_are_missing() if _MISSING_LETTER.match(str(message)) else show(message, *details)

        warnings.filterwarnings("always", _MISSING_LETTER.pattern)
        warnings.showwarning = show_or_condense  # type: ignore[assignment]
        yield


@cache
def _say_that_letters_are_missing() -> None:
    logging.getLogger(__name__).warning(
        "No installed font has all the letters of your names, so the figures show boxes for some. Text and tables are "
        "not affected. Install a font such as Noto Sans CJK, and delete %s so that Matplotlib finds it.",
        Path(matplotlib.get_cachedir(), "fontlist-*.json"),
    )


def finish(figure: Figure, title: str, legend: Mapping[str, Artist]) -> Picture:
    """Adds the title and the legend, and grows the figure so that neither squeezes the axes."""
    width = figure.get_figwidth()
    columns = max(1, min(len(legend), int(13 * width) // (max(map(len, legend), default=0) + 8)))
    heading = textwrap.wrap(title, int(9 * width))
    labels = [textwrap.fill(label, int(11 * width)) for label in legend]
    lines = sum(label.count("\n") + 1 for label in labels)
    figure.set_figheight(figure.get_figheight() + 0.22 * (len(heading) + lines / columns))
    figure.suptitle("\n".join(heading), fontweight="bold")
    if legend:
        figure.legend(legend.values(), labels, loc="outside lower center", ncols=columns)
    png = io.BytesIO()
    figure.savefig(png, format="png", dpi=150, metadata={"Software": None})
    return Picture(title, png.getvalue())
