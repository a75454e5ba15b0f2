import csv
import io
import re

import pyarrow.compute as pc
import pytest

from gcso.display.markup import FORMULA, Group, Note, Prose, Styled, Table

RUN = ["=1", "@a", "\t1", "-E5", "+E1", "-e5", "-A1", "-.E5", "-1+1", "-1.2.3", "+1E", "-1e5e5"]
LEFT_ALONE = ["-5", "+1.5", "-.5", "-1e5", "-1.5E10", "E5", "a=b", "-", ""]


@pytest.mark.parametrize("text", RUN + LEFT_ALONE)
def test_both_regex_engines_tell_formulas_from_numbers(text):
    assert bool(re.match(FORMULA, text)) == (text in RUN)
    assert pc.match_substring_regex(text, FORMULA).as_py() == (text in RUN)


def test_text_stays_text_in_every_format():
    nasty = ["<b>x</b>", "=1+1", r"50% \input{a} & b_c", "-0.5"]
    table = Table("<i>", list("abcd"), [Group("@g", [nasty])])
    assert "<b>x" not in table._repr_html_() + Note(*nasty)._repr_html_()
    assert list(csv.reader(io.StringIO(table.csv())))[1] == ["'@g", nasty[0], "'=1+1", *nasty[2:]]
    assert r"50\% \textbackslash{}input\{a\} \&\\b\_c" in table.latex()


def test_prose_sets_bold_and_code_and_nothing_else():
    html = Prose("**GCSO's** `f(<i>)`")._repr_html_()
    assert "<b>GCSO&#39;s</b> <code>f(&lt;i&gt;)</code>" in html


def test_a_csv_has_one_value_in_each_cell():
    cell = Styled("−5.00 ± 1.00", fields={"": -0.05, "s.d.": 1e-05})
    table = Table("", ["Method", "Gap"], [Group("g", [["a", cell], ["b", ""]])])
    assert table.csv() == 'Group,Method,Gap,"Gap, s.d."\ng,a,-0.05,1e-05\ng,b,,\n'


def test_latex_carries_columns_that_do_not_fit_into_a_second_table():
    cells = [f"{n}0.00 ± 1.00" for n in range(1, 7)]
    latex = Table("Scores", ["Method", *"abcdef"], [Group("", [["m", *cells]])]).latex()
    first, second = latex.split(r"\caption*{Continued.}")
    assert (first.count(r"\pm"), second.count(r"\pm")) == (4, 2)
