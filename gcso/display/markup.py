"""Tables, notes and pages as HTML, CSV and LaTeX. Whatever goes in comes out as text."""

import csv
import io
import re
import textwrap
from collections.abc import Iterable, Sequence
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
}


class Styled(str):
    """A cell's text, with a CSS class."""

    style: str

    def __new__(cls, text: str, style: str) -> "Styled":
        self = super().__new__(cls, text)
        self.style = style
        return self


@dataclass
class Group:
    title: str
    rows: list[list[str]] = field(default_factory=list)
    note: str = ""
    command: str = ""


@dataclass(repr=False)
class Table:
    caption: str
    header: Sequence[str]
    groups: Sequence[Group]

    def __repr__(self) -> str:
        return self.caption

    def _repr_html_(self) -> str:
        return _JINJA.get_template("table.html").render(table=self)

    def csv(self) -> str:
        rows = [
            [group.title, *row] for group in self.groups for row in group.rows or [[group.note]]
        ]
        text = io.StringIO()
        csv.writer(text, lineterminator="\n").writerows(
            [f"'{cell}" if re.match(FORMULA, cell) else cell for cell in row]
            + [""] * (len(self.header) + 1 - len(row))
            for row in [["Group", *self.header], *rows]
        )
        return text.getvalue()

    def latex(self) -> str:
        """A longtable with booktabs rules, in small type and with long headings stacked."""

        def line(cells: Iterable[str]) -> str:
            return " & ".join(cells) + r" \\"

        def stacked(name: str) -> str:
            parts = map(_latex, textwrap.wrap(name, 12, break_long_words=False))
            return r"\shortstack[r]{" + r"\\".join(parts) + "}"

        width = len(self.header)
        lines = [
            r"% \usepackage{booktabs,longtable}",
            r"{\footnotesize\setlength{\tabcolsep}{3pt}",
            rf"\begin{{longtable}}{{l{'r' * (width - 1)}}}",
            rf"\caption{{{_latex(self.caption)}}} \\",
            r"\toprule",
            line([_latex(self.header[0]), *map(stacked, self.header[1:])]),
        ]
        for group in self.groups:
            title = _latex(group.title + ("" if group.rows else ": not run"))
            lines += [
                r"\midrule",
                *([rf"\multicolumn{{{width}}}{{l}}{{{title}}} \\"] if title else []),
            ]
            lines += (line(map(_latex, row)) for row in group.rows)
        return "\n".join([*lines, r"\bottomrule", r"\end{longtable}}", ""])

    def markdown(self) -> str:
        rows = [self.header, ["---"] + ["--:"] * (len(self.header) - 1)]
        rows += [row for group in self.groups for row in group.rows]
        return "".join(f"| {' | '.join(row)} |\n" for row in rows)


def _latex(text: str) -> str:
    return text.translate(str.maketrans(_LATEX))


class Note:
    """A few sentences that were generated from records."""

    def __init__(self, *sentences: str) -> None:
        self.sentences = sentences

    def __repr__(self) -> str:
        return "\n".join(self.sentences)

    def _repr_html_(self) -> str:
        paragraphs = Markup().join(Markup("<p>{}</p>").format(s) for s in self.sentences)
        return str(Markup('<div class="note">{}</div>').format(paragraphs))


def page(title: str, body: str, pages: dict[str, str] | None = None, css: str = "") -> str:
    """A whole page around some HTML. It has no script, and loads nothing."""
    template = _JINJA.get_template("page.html")
    return template.render(title=title, body=Markup(body), pages=pages, css=Markup(css))
