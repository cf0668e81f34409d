import re
from xml.etree import ElementTree

import markdown
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

from lineal import LinearClassifier, LinearRegressor
from lineal.exceptions import LinealError
from lineal.inference import format_regression_table

RNG = np.random.default_rng(0)
NAMES = ["<b>a</b> & *b* | [c](d)", r"\input{x}_1 $50% #~^ `e`"]
X = pd.DataFrame(RNG.normal(size=(80, 2)) * [1, 1e7], columns=NAMES)
Y = X[NAMES[0]] + RNG.normal(size=80)
MODELS = {
    "<i>": LinearRegressor(alpha=0).fit(X[NAMES[:1]], Y),
    "full": LinearRegressor(alpha=0).fit(X, Y).summary("HC3"),
    "ridge": LinearRegressor(alpha=1).fit(X, Y).model_,
}


@pytest.mark.parametrize("table_format", ["html", "markdown"])
def test_rendered_table_has_the_numbers_and_literal_names(table_format):
    text = format_regression_table(MODELS, table_format)
    html = markdown.markdown(text, extensions=["tables"]) if table_format == "markdown" else text
    rows = [[x.text or "" for x in row] for row in ElementTree.XML(f"<p>{html}</p>").iter("tr")]
    expected = sm.OLS(Y, sm.add_constant(X)).fit(cov_type="HC3")
    assert rows[0] == ["", "<i>", "full", "ridge"]
    assert [rows[3][0], rows[5][0], rows[5][1]] == [*NAMES, ""]
    assert rows[3][2] == f"{expected.params.iloc[1]:#.3g}***"
    assert rows[4][2:] == [f"({expected.bse.iloc[1]:#.3g})", ""]
    assert ["standard errors", "classical", "HC3", "none"] in rows


def test_latex_has_no_command_from_a_name():
    lines = format_regression_table(MODELS, "latex").split("\n")
    rows = [line for line in lines if " & " in line]
    assert {len(re.findall(r"(?<!\\)&", row)) for row in rows} == {3}
    assert rows[5].startswith(r"\textbackslash{}input\{x\}\_1 \$50\% \#\textasciitilde{}")
    assert re.search(r"\$-?\d\.\d\d \\cdot 10\^\{-\d+\}", rows[5])


def test_text_has_a_column_for_each_class_and_escapes_control_characters():
    model = LinearClassifier(alpha=0).fit(X, np.digitize(Y, [-1, 1]))
    text = format_regression_table({"\x1b": model}, stars=False)
    assert text.split()[:4] == ["\\x1b:", "1", "\\x1b:", "2"]
    assert "p <" not in text


@pytest.mark.parametrize(
    ("arguments", "message"),
    [([[]], "empty"), ([[LinearRegressor()]], "no fitted model"), ([MODELS, "tex"], "latex")],
)
def test_invalid_arguments_are_explained(arguments, message):
    with pytest.raises(LinealError, match=message):
        format_regression_table(*arguments)
