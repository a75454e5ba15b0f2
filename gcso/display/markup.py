"""Tables, notes and pages as HTML, CSV and LaTeX. Whatever goes in comes out as text."""

import csv
import io
import math
import re
import textwrap
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import jinja2
from markupsafe import Markup

TEMPLATES = Path(__file__).with_name("templates")
_JINJA = jinja2.Environment(
    loader=jinja2.FileSystemLoader(TEMPLATES), autoescape=True, trim_blocks=True
)
# What a spreadsheet would run: a leading = or @, or a leading sign on anything but a number.
# pyarrow matches it too, and has no look-ahead, so the ways of not being a number are listed.
_NOT_A_NUMBER = (
    r".*[^0-9.eE]",  # another character
    r"\.?[eE]",  # no digit before the exponent: -E5 is minus the cell E5
    r".*\..*\.",  # two decimal points
    r".*[eE](.*[.eE]|$)",  # an exponent that is not a whole number
)
FORMULA = rf"^[=@\t\r]|^[+-]({'|'.join(_NOT_A_NUMBER)})"
_LATEX = {c: f"\\{c}" for c in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",
    "*": "{*}",
    "±": r"$\pm$",
    "−": "$-$",
    "Δ": r"$\Delta$",
    "÷": r"$\div$",
    "·": r"$\cdot$",
    "†": r"\dag{}",
}
# Widths in LaTeX, in digits of its small type. The standard classes' portrait pages hold 77 to 81.
PAGE_WIDTH, LABEL_WIDTH, CELL_WIDTH, PADDING = 76, 18, 15, 1.5
CAPITAL_WIDTH = 1.5


class Styled(str):
    """A cell's text, with a look and with the data behind it.

    Args:
        text: What the cell says.
        style: A CSS class.
        below: Further lines, in small type.
        fields: What a CSV holds in place of the text: a column for each key. A key is added to the
            column's heading, and "" leaves that as it is.
    """

    style: str
    below: Sequence[str]
    fields: Mapping[str, object]

    def __new__(
        cls,
        text: str,
        style: str = "",
        below: Sequence[str] = (),
        fields: Mapping[str, object] | None = None,
    ) -> "Styled":
        self = super().__new__(cls, text)
        self.style, self.below, self.fields = style, below, fields or {"": text}
        return self


def _styled(cell: str) -> Styled:
    return cell if isinstance(cell, Styled) else Styled(cell)


@dataclass
class Group:
    """Rows under one title. `note` and `command` follow the title."""

    title: str
    rows: list[list[str]] = field(default_factory=list)
    note: str = ""
    command: str = ""


@dataclass(repr=False)
class Table:
    """Groups of rows. One with a `name` marks the place for links to its exported files."""

    caption: str
    header: Sequence[str]
    groups: Sequence[Group]
    name: str = ""

    def __repr__(self) -> str:
        return self.caption

    def _repr_html_(self) -> str:
        return _JINJA.get_template("table.html").render(table=self)

    def _rows(self) -> list[list[Styled]]:
        return [list(map(_styled, row)) for group in self.groups for row in group.rows]

    def csv(self) -> str:
        """One value in each cell, so that numbers read back as numbers."""
        rows = self._rows()
        columns = [
            (index, key)
            for index in range(len(self.header))
            for key in dict.fromkeys(k for row in rows if row[index] for k in row[index].fields)
            or [""]
        ]
        titles = [group.title for group in self.groups for _ in group.rows]
        lines: list[list[object]] = [
            ["Group", *(", ".join(filter(None, [self.header[i], key])) for i, key in columns)]
        ]
        for title, row in zip(titles, rows, strict=True):
            lines.append([title, *(row[index].fields.get(key) for index, key in columns)])
        text = io.StringIO()
        csv.writer(text, lineterminator="\n").writerows(map(_csv_value, line) for line in lines)
        return text.getvalue()

    def latex(self) -> str:
        """A longtable with booktabs rules. Columns that do not fit a portrait page go on below."""
        lines = [r"% \usepackage{booktabs,longtable}", r"{\footnotesize\setlength{\tabcolsep}{3pt}"]
        for number, columns in enumerate(self._columns_by_page()):
            lines += self._longtable(columns, continued=number > 0)
        return "\n".join([*lines, "}", ""])

    def _columns_by_page(self) -> list[list[int]]:
        """The columns after the first, in runs that fit beside it."""
        pages: list[list[int]] = [[]]
        room = whole = PAGE_WIDTH - LABEL_WIDTH - PADDING
        for index in range(1, len(self.header)):
            cells = [_cell_lines(row[index]) for row in self._rows()]
            lines = [line for cell in [_heading_lines(self.header[index]), *cells] for line in cell]
            width = max(map(_width, lines), default=0) + PADDING
            if width > room and pages[-1]:
                pages.append([])
                room = whole
            pages[-1].append(index)
            room -= width
        return pages

    def _longtable(self, columns: list[int], continued: bool) -> list[str]:
        def line(label: str, cells: Iterable[list[str]]) -> str:
            return " & ".join([rf"\raggedright {_latex(label)}", *map(_stack, cells)]) + _END_ROW

        label = f"p{{{LABEL_WIDTH / PAGE_WIDTH:.2f}\\linewidth}}"
        caption = r"\caption*{Continued.}" if continued else rf"\caption{{{_latex(self.caption)}}}"
        lines = [r"\addtocounter{table}{-1}"] if continued else []
        lines += [rf"\begin{{longtable}}{{{label}{'r' * len(columns)}}}", caption + r" \\"]
        lines += [
            r"\toprule",
            line(self.header[0], (_heading_lines(self.header[i]) for i in columns)),
        ]
        for group in self.groups:
            title = group.title + ("" if group.rows else ": not run")
            lines.append(r"\midrule")
            for part in textwrap.wrap(title, PAGE_WIDTH - LABEL_WIDTH):
                lines.append(rf"\multicolumn{{{len(columns) + 1}}}{{l}}{{{_latex(part)}}} \\")
            for row in group.rows:
                lines.append(line(row[0], (_cell_lines(_styled(row[i])) for i in columns)))
        return [*lines, r"\bottomrule", r"\end{longtable}"]

    def markdown(self) -> str:
        """The cells' main text, with no group titles."""
        rows = [self.header, ["---"] + ["--:"] * (len(self.header) - 1), *self._rows()]
        return "".join(f"| {' | '.join(row)} |\n" for row in rows)


_END_ROW = r" \tabularnewline"  # \raggedright takes over the usual command


def _csv_value(value: object) -> object:
    """Numbers get the eight digits that records keep. What a spreadsheet would run stays text."""
    if isinstance(value, float):
        return "" if math.isnan(value) else f"{value:.8g}"
    return f"'{value}" if isinstance(value, str) and re.match(FORMULA, value) else value


def _latex(text: str) -> str:
    return text.translate(str.maketrans(_LATEX))


def _heading_lines(heading: str) -> list[str]:
    return textwrap.wrap(heading, CELL_WIDTH * 2 // 3, break_long_words=False)


def _cell_lines(cell: Styled) -> list[str]:
    lines = (
        textwrap.wrap(text, CELL_WIDTH, break_long_words=False) for text in (cell, *cell.below)
    )
    return [line for wrapped in lines for line in wrapped]


def _width(line: str) -> float:
    return sum(CAPITAL_WIDTH if c.isupper() or c in "mw−÷†" else 1 for c in line)


def _stack(lines: list[str]) -> str:
    stacked = r"\\".join(map(_latex, lines))
    return (
        stacked
        if len(lines) < 2
        else rf"\begin{{tabular}}[t]{{@{{}}r@{{}}}}{stacked}\end{{tabular}}"
    )


class Note:
    """A few sentences that were generated from records."""

    def __init__(self, *sentences: str) -> None:
        self.sentences = sentences

    def __repr__(self) -> str:
        return "\n".join(self.sentences)

    def _repr_html_(self) -> str:
        paragraphs = Markup().join(
            Markup("<p>{}</p>").format(self._html(s)) for s in self.sentences
        )
        return str(Markup('<div class="note">{}</div>').format(paragraphs))

    def _html(self, sentence: str) -> Markup:
        return Markup.escape(sentence)


class Prose(Note):
    """A note in which **bold** and `code` are set as such. All else stays text."""

    def _html(self, sentence: str) -> Markup:
        bold = re.sub(r"\*\*(.+?)\*\*", r"<b>\1</b>", str(Markup.escape(sentence)))
        return Markup(re.sub(r"`(.+?)`", r"<code>\1</code>", bold))


def page(title: str, body: str, pages: dict[str, str] | None = None, css: str = "") -> str:
    """A whole page around some HTML. It has no script, and loads nothing."""
    template = _JINJA.get_template("page.html")
    return template.render(title=title, body=Markup(body), pages=pages, css=Markup(css))
