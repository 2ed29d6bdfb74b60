"""The one look of all figures."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt
import seaborn as sns
from matplotlib.figure import Figure
from PIL import Image

from physnb.files import replacing

STYLE: Any = {
    **sns.axes_style("ticks"),
    **sns.plotting_context("paper"),
    "font.family": "DejaVu Sans",
    "axes.prop_cycle": plt.cycler(color=sns.color_palette("colorblind")),  # type: ignore[attr-defined]
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "text.parse_math": False,  # a category's name is text, whatever it holds
}


def colour(index: int) -> Any:
    """A line looks up a name like "C1" when it is drawn, by which time the style no longer holds."""
    palette = STYLE["axes.prop_cycle"].by_key()["color"]
    return palette[index % len(palette)]


def _png(drawn: Figure, **options: Any) -> bytes:
    """With a palette, which makes it a third of the size."""
    drawn.savefig(full := io.BytesIO(), format="png", **options)
    Image.open(full).convert("RGB").quantize(256, Image.Quantize.MAXCOVERAGE, kmeans=0).save(png := io.BytesIO(), "png")
    return png.getvalue()


class _ShownOnce(Figure):
    def _ipython_display_(self) -> None:
        """As a cell's last value, a pyplot figure would be shown twice: as the value, and when the cell ends."""
        from IPython.display import display_png

        plt.close(self)
        display_png(_png(self, dpi=88), raw=True)


@contextmanager
def figure(
    rows: int = 1, columns: int = 1, size: tuple[float, float] = (6, 3.5), title: str = "", **options: Any
) -> Iterator[tuple[Figure, Any]]:
    """Yield a figure and its flat array of axes. The style holds inside the block and changes nothing outside."""
    with plt.rc_context(STYLE):
        drawn = plt.figure(figsize=size, dpi=150, layout="constrained", FigureClass=_ShownOnce)
        if title:
            drawn.suptitle(title, fontsize="large", wrap=True)
        yield drawn, drawn.subplots(rows, columns, squeeze=False, **options).ravel()
        drawn.draw_without_rendering()  # ticks are made lazily, and must be made in this style


def save(drawn: Figure, stem: Path) -> None:
    """A PDF to print, with its text as text, and a PNG to browse. Neither holds a date, so a rerun changes nothing."""
    with (
        plt.rc_context(STYLE | {"pdf.fonttype": 42, "image.composite_image": False}),
        replacing(f"{stem}.pdf") as scratch,
    ):
        drawn.savefig(scratch, format="pdf", metadata={"Creator": None, "Producer": None, "CreationDate": None})
    with replacing(f"{stem}.png") as scratch:
        scratch.write_bytes(_png(drawn))
