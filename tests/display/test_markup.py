import re

import pyarrow.compute as pc
import pytest

from gcso.display.markup import FORMULA

RUN = ["=1", "@a", "\t1", "-E5", "+E1", "-e5", "-A1", "-.E5", "-1+1", "-1.2.3", "+1E", "-1e5e5"]
LEFT_ALONE = ["-5", "+1.5", "-.5", "-1e5", "-1.5E10", "E5", "a=b", "-", ""]


@pytest.mark.parametrize("text", RUN + LEFT_ALONE)
def test_both_regex_engines_tell_formulas_from_numbers(text):
    assert bool(re.match(FORMULA, text)) == (text in RUN)
    assert pc.match_substring_regex(text, FORMULA).as_py() == (text in RUN)
