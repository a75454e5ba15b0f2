"""Small charts as inline SVG, with both axes from 0 to 1.

They are as narrow as a phone, so their text is never scaled down. A user's report is drawn with
these, since importing Matplotlib and drawing with it would take longer than all the rest of a run.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field

from markupsafe import Markup

from gcso.display.colours import BAR, COLOURS, GREY
from gcso.methods.metrics import Bins

WIDTH, HEIGHT = 340, 290
LEFT, RIGHT, TOP, BOTTOM = 52, 18, 12, 44  # margins, for the axes' labels
TICKS = (0, 0.25, 0.5, 0.75, 1)


@dataclass
class Chart:
    """Add marks, then show it in a notebook or put `html()` into a page. Text is escaped.

    Attributes:
        title: Stands above the chart, and is its text for screen readers.
        axes: The names of the two axes, which show percentages; None for a map with no axes.
        y_max: The value at the top.
    """

    title: str
    axes: tuple[str, str] | None
    y_max: float = 1.0
    marks: list[Markup] = field(default_factory=list)
    legend: list[Markup] = field(default_factory=list)

    def line(
        self,
        x: Iterable[float],
        y: Iterable[float],
        colour: str,
        name: str = "",
        dash: str = "none",
    ) -> None:
        points = " ".join(f"{px},{py}" for px, py in map(self._at, x, y))
        self._add(
            '<polyline points="{}" fill="none" stroke="{}" stroke-width="2" '
            'stroke-dasharray="{}"/>',
            points,
            colour,
            dash,
        )
        self._name(name, colour, "━" if dash == "none" else "┅")

    def dots(
        self, x: Iterable[float], y: Iterable[float], colour: str, name: str = "", size: int = 4
    ) -> None:
        path = "".join(f"M{px} {py}h0" for px, py in map(self._at, x, y))
        self._add(
            '<path d="{}" stroke="{}" stroke-width="{}" stroke-linecap="round"/>',
            path,
            colour,
            size,
        )
        self._name(name, colour, "●")

    def bars(
        self, x: Iterable[float], y: Iterable[float], width: float, colour: str, name: str
    ) -> None:
        floor, thickness = self._at(0, 0)[1], width * (WIDTH - LEFT - RIGHT)
        path = "".join(f"M{px} {floor}V{py}" for px, py in map(self._at, x, y))
        self._add('<path d="{}" stroke="{}" stroke-width="{:.0f}"/>', path, colour, thickness)
        self._name(name, colour, "■")

    def text(self, x: float, y: float, words: str, upright: bool = True) -> None:
        """Words that are centred on a point, or that run upward from it."""
        px, py = self._at(x, y)
        if upright:
            self._add('<text x="{}" y="{}" class="halo">{}</text>', px, py, words)
        else:
            turned = '<text transform="translate({} {}) rotate(-90)" class="start">{}</text>'
            self._add(turned, px, py, words)

    def html(self) -> Markup:
        figure = Markup(
            '<figure class="chart"><figcaption>{title}</figcaption>'
            '<svg viewBox="0 0 {width} {height}" width="{width}" role="img" aria-label="{title}" '
            'font-size="13" font-family="sans-serif" text-anchor="middle">'
            "<style>text {{ dominant-baseline: middle }} .start {{ text-anchor: start }} "
            ".halo {{ stroke: #fff; stroke-width: 4px; paint-order: stroke; font-weight: 600 }}"
            "</style>{marks}</svg><p>{legend}</p></figure>"
        )
        marks, legend = Markup().join([*self._frame(), *self.marks]), Markup(" ").join(self.legend)
        return figure.format(
            title=self.title, width=WIDTH, height=HEIGHT, marks=marks, legend=legend
        )

    def _repr_html_(self) -> str:
        return str(self.html())

    def __repr__(self) -> str:
        return self.title

    def _at(self, x: float, y: float) -> tuple[int, int]:
        left, bottom = (LEFT, BOTTOM) if self.axes else (RIGHT, TOP)
        height = min(y / self.y_max, 1) * (HEIGHT - TOP - bottom)
        return round(left + x * (WIDTH - left - RIGHT)), round(HEIGHT - bottom - height)

    def _add(self, template: str, *values: object) -> None:
        self.marks.append(Markup(template).format(*values))

    def _name(self, name: str, colour: str, symbol: str) -> None:
        entry = Markup('<span><span style="color: {}">{}</span>&nbsp;{}</span>')
        self.legend += [entry.format(colour, symbol, name)] if name else []

    def _frame(self) -> list[Markup]:
        if self.axes is None:
            return []
        rule = Markup('<path d="M{} {}H{}" stroke="#e6e9ed"/>')
        label, marks = Markup('<text x="{}" y="{}">{}</text>'), []
        for tick in TICKS:
            x, y = self._at(tick, tick * self.y_max)
            marks.append(rule.format(LEFT, y, WIDTH - RIGHT))
            marks.append(label.format(x, HEIGHT - BOTTOM + 14, f"{tick:.0%}"))
            marks.append(label.format(LEFT - 19, y, f"{tick * self.y_max:.0%}"))
        x, y = self._at(0.5, self.y_max / 2)
        turned = Markup('<text transform="translate(7 {}) rotate(-90)">{}</text>')
        return [*marks, label.format(x, HEIGHT - 9, self.axes[0]), turned.format(y, self.axes[1])]


def reliability_chart(bins: Bins, title: str) -> Chart:
    """Bars are what happened, and dots what was forecast. Each bin shows its count."""
    chart, width = Chart(title, ("Confidence", "Accuracy")), 1 / len(bins.count)
    used = bins.count.nonzero()[0]
    centres = (used + 0.5) * width
    chart.bars(centres, bins.observed[used], 0.92 * width, BAR, "Accuracy")
    chart.line([0, 1], [0, 1], GREY, dash="2 4")
    chart.dots(centres, bins.forecast[used], COLOURS[1], "Mean confidence", size=8)
    for centre, count in zip(centres, bins.count[used], strict=True):
        chart.text(centre, 0.02, f"{count:,}", upright=False)
    return chart
