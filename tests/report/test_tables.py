import csv
import io
import re
from xml.etree import ElementTree

import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from lit_metarl.report.statistics import Estimate
from lit_metarl.report.tables import Table, as_text

NAN = float("nan")
texts = st.text(st.sampled_from("\\|<>&*_`[](){}#$%^~=+-@!:/.,'\" \n\r\tab1é日"))


def test_each_format_of_a_plain_table():
    table = Table(
        ["group", "runs", "mean"], [["A", 3, Estimate(-12.3456, -13.0, 0.5)], ["B", 1, Estimate(0.25, NAN, NAN)]]
    )
    assert table.as_csv() == "group,runs,mean,mean low,mean high\r\nA,3,-12.3456,-13.0,0.5\r\nB,1,0.25,,\r\n"
    assert table.as_markdown().splitlines()[2:] == ["| A | 3 | -12.35 [-13.00, 0.50] |", "| B | 1 | 0.250 |"]
    assert r"A & 3 & $-$12.35 [$-$13.00, 0.50] \\" in table.as_latex().splitlines()


@given(texts)
@example("<script>x</script> ![a](http://x.y) www.x.y a@b.c :smile: &amp; ~~a~~ $x$")
def test_text_stays_text_in_markdown(text):
    page = MarkdownIt("commonmark").enable(["table", "strikethrough"]).render(Table([text], [[text]]).as_markdown())
    cells = [cell for cell in ElementTree.fromstring(page).iter() if cell.tag in ("th", "td")]
    assert [(cell.text or "", len(cell)) for cell in cells] == [(as_text(text).strip(), 0)] * 2


@given(texts)
def test_text_stays_text_in_latex(text):
    row = Table(["name", "n"], [[text, 1]]).as_latex().splitlines()[4].removesuffix(r" & 1 \\")
    harmless = r"\\[#$%&_{}]|\\text[a-z]+\{\}|\\texttt\{\\char34\}|\{[][*']?\}"
    assert not set(re.sub(harmless, "", row)) & set("\\#$%&_{}^~[]*<>|")


@given(texts)
def test_text_survives_csv_and_is_no_formula(text):
    _, (cell, _) = csv.reader(io.StringIO(Table(["name", "n"], [[text, 1]]).as_csv(), newline=""))
    assert cell in (text, f"'{text}")
    assert not cell.lstrip().startswith(tuple("=+-@")) or re.fullmatch(r"-[\d.]+", cell)


@pytest.mark.parametrize(("value", "shown"), [(1234.56, "1235"), (0.00123456, "0.001235"), (0, "0.000"), (1, "1.000")])
def test_four_digits_are_shown(value, shown):
    assert as_text(Estimate(value, NAN, NAN)) == shown
