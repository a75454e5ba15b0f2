"""Drawing: a grid of panels, the reliability diagram, and pictures that carry their alt text."""

import base64
import io
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import matplotlib
import numpy as np
from cycler import cycler
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from gcso.display.colours import BAR, COLOURS, GREY
from gcso.methods.metrics import Bins

MARKERS = "osD^vPX*"
_STYLE: Any = {
    "font.size": 9,
    "axes.titlesize": 9.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.prop_cycle": cycler(color=COLOURS),
    "legend.frameon": False,
    "text.parse_math": False,
}


class Picture:
    def __init__(self, alt: str) -> None:
        self.alt, self.png, self.width = alt, b"", 0

    @contextmanager
    def panels(
        self, count: int, columns: int, size: tuple[float, float] = (2.65, 2.5)
    ) -> Iterator[list[Axes]]:
        """Axes to draw on, each `size` inches. The first one's labelled artists make the legend."""
        columns, rows = min(columns, count), math.ceil(count / columns)
        with matplotlib.rc_context(_STYLE):
            width, height = size[0] * columns, size[1] * rows + 0.42
            figure = Figure((width, height))
            # Fixed margins, since a layout engine takes seconds over this many panels.
            figure.subplots_adjust(
                *(0.65 / width, 0.62 / height, 1 - 0.1 / width, 1 - 0.75 / height),
                wspace=0.7 / (size[0] - 0.7),
                hspace=0.95 / (size[1] - 0.95),
            )
            axes = [figure.add_subplot(rows, columns, index + 1) for index in range(count)]
            yield axes
            handles, labels = axes[0].get_legend_handles_labels()
            if handles:
                figure.legend(handles, labels, loc="upper center", ncols=max(2, int(width / 1.3)))
            buffer = io.BytesIO()
            figure.savefig(buffer, dpi=120, metadata={"Software": None})
        self.png, self.width = buffer.getvalue(), round(96 * width)

    def _repr_mimebundle_(self, **_: Any) -> tuple[dict[str, Any], dict[str, Any]]:
        data = {"image/png": base64.b64encode(self.png).decode(), "text/plain": self.alt}
        return data, {"image/png": {"alt": self.alt, "width": self.width}}

    def html(self) -> str:
        image = Markup('<img alt="{}" width="{}" src="data:image/png;base64,{}">')
        return str(image.format(self.alt, self.width, base64.b64encode(self.png).decode()))


def draw_reliability(ax: Axes, bins: Bins, title: str, binary: bool = False) -> None:
    """Bars are what happened, and marks what was forecast. Each bin shows its count."""
    count, forecast, observed = map(np.asarray, bins)
    centre, used = (np.arange(len(count)) + 0.5) / len(count), count > 0
    names = ("P(link)", "Share of links") if binary else ("Confidence", "Accuracy")
    ax.bar(centre[used], observed[used], 0.92 / len(count), color=BAR, label=names[1])
    ax.plot(centre[used], forecast[used], "_", color=COLOURS[1], ms=12, mew=2, label=names[0])
    ax.plot([0, 1], [0, 1], ":", color=GREY, lw=1)
    for x, n in zip(centre[used], count[used], strict=True):
        ax.text(x, 0.02, f"{n:,.0f}" if n >= 1 else "<1", rotation=90, ha="center", size=7)
    ax.set(xlim=(0, 1), ylim=(0, 1.02), xlabel=names[0], ylabel=names[1], title=title)
    ax.set(xticks=[0, 0.5, 1], yticks=[0, 0.5, 1])


def reliability_diagrams(
    panels: dict[str, Bins], columns: int = 4, binary: bool = False
) -> Picture:
    names = "; ".join(title.split("\n")[0] for title in panels)
    picture = Picture(f"Reliability diagrams, with the count in each bin: {names}.")
    size = (4.0, 3.9) if len(panels) <= 2 else (2.65 if columns <= 4 else 2.2, 2.75)
    with picture.panels(len(panels), columns, size) as axes:
        for ax, (title, bins) in zip(axes, panels.items(), strict=True):
            draw_reliability(ax, bins, title, binary)
    return picture


def draw_weights(ax: Axes, counts: dict[str, Any], title: str) -> None:
    """`counts` has the histograms "id" and "ood", over equal bins from 0 to "top"."""
    edges = np.linspace(0, counts["top"], len(counts["id"]) + 1)
    for kind, style in (("id", {"fill": True, "alpha": 0.45}), ("ood", {"lw": 1.6})):
        shares = np.divide(counts[kind], max(1, sum(counts[kind])))
        ax.stairs(shares, edges, label=f"{kind.upper()} edges", **style)  # type: ignore[arg-type]
    ax.set(xlabel="Edge weight", ylabel="Share of edges", title=title)


def curves(panels: Sequence[tuple[str, str, Any]], alt: str) -> Picture:
    """One line per panel, from (x label, y label, values)."""
    picture = Picture(alt)
    with picture.panels(len(panels), 3, (3.4, 2.5)) as axes:
        for ax, (xlabel, ylabel, values) in zip(axes, panels, strict=True):
            ax.plot(values, marker="o", ms=3)
            ax.set(xlabel=xlabel, ylabel=ylabel)
            ax.locator_params(axis="x", integer=True)
    return picture
