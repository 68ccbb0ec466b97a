import pytest

from nnrun.exporters.wording import amount


@pytest.mark.parametrize(
    ("number", "text"),
    [(0, "0"), (999, "999"), (1000, "1.00 k"), (999_499, "999 k"), (999_500, "1.00 M"), (4_089_184_256, "4.09 G")],
)
def test_amounts_have_three_figures(number, text):
    assert amount(number) == text


def test_units():
    assert (amount(40, "B"), amount(65_536, "B"), amount(None, "B")) == ("40 B", "65.5 kB", "?")
