import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from phytomass.core.errors import InputError
from phytomass.core.formulas import Formula


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("2 * D^2 + 1", 19),
        ("-D^2", -9),
        ("D^H^2", 81),
        ("exp(-1.5 + 2.4 * ln(D))", math.exp(-1.5 + 2.4 * math.log(3))),
        ("max(0, H − D) + min(D, 1) × pi", math.pi),
        ("  sqrt(abs(-D))\n / log10(100)", math.sqrt(3) / 2),
    ],
)
def test_arithmetic(text, expected):
    assert Formula(text, "DH").evaluate({"D": [3], "H": [2]}) == pytest.approx([expected])


def test_float32_stays_and_undefined_is_nan():
    formula = Formula("(N - R) / (N + R) * (7 / 3)", ["R", "G", "N"])
    result = formula.evaluate({"N": np.float32([3, 0, 1]), "R": np.float32([1, 0, -1])})
    assert formula.names == ("N", "R")
    assert result.dtype == np.float32
    np.testing.assert_allclose(result, [7 / 6, np.nan, np.nan], rtol=1e-6)


def test_integers_do_not_wrap():
    assert Formula("R - N", "NR").evaluate({"N": np.uint16([3]), "R": np.uint16([1])}) == [-2]


@pytest.mark.parametrize(
    "text",
    [
        *["", "D +", "2D", "0,3 * D", "D.real", "D[0]", "'D'", "True", "D if D else D", "D < 1"],
        *["round(D)", "max(D)", "exp(x=D)", "exp(*D)", "D # cm", "1j", "\0", "-" * 500 + "D"],
        *["(" * 400 + "D" + ")" * 400, "D+" * 5000 + "D"],
    ],
    ids=lambda text: repr(text[:12]),
)
def test_anything_but_arithmetic_is_refused(text):
    with pytest.raises(InputError, match="The formula"):
        Formula(text, ["D"])


def test_an_unknown_name_gets_a_suggestion():
    with pytest.raises(InputError, match="Did you mean 'WD'"):
        Formula("wd * D", ["D", "WD"])


@pytest.mark.parametrize("text", ["9^9^9^9", "1" + "0" * 400])
def test_huge_numbers_are_undefined(text):
    assert np.isnan(Formula(text, []).evaluate({}))


@given(st.text(alphabet="DH019.e+-*/^(), expmax_[]'\\\n"))
def test_any_text_is_read_or_refused(text):
    try:
        formula = Formula(text, "DH")
    except InputError:
        return
    assert not np.isinf(formula.evaluate({"D": [2.0], "H": [0.0]})).any()


def combined(terms):
    def join(left, sign, right):
        value = {"+": left[1] + right[1], "-": left[1] - right[1], "*": left[1] * right[1]}[sign]
        return f"({left[0]} {sign} {right[0]})", value

    return st.builds(join, terms, st.sampled_from("+-*"), terms)


@given(st.recursive(st.sampled_from([("D", 3.0), ("H", -0.5), ("2.5", 2.5)]), combined))
def test_generated_expressions_have_their_value(term):
    assert Formula(term[0], "DH").evaluate({"D": 3, "H": -0.5}) == pytest.approx(term[1])
