import subprocess
import sys

import pytest

from countfit.data.text import audit_levels, first_non_number
from countfit.errors import CountfitError


def never_called(index):
    raise AssertionError("rows are looked up only for an error")


@pytest.mark.parametrize(
    "levels",
    [
        [],
        ["North", "South", "None"],
        ["0", "1", "2", "3+"],
        ["0", "1-2", "3-5", "6 or more"],
        ["<1", "1", "2", "3", ">3"],
        ["1977-1989", "2000-2002"],
        ["2019-20", "2020-21"],
        ["2024-01", "2024-02"],
        ["Jan", "Feb", "Mar"],
        ["5 mg", "10 mg", "placebo"],
        ["0", "low", "high"],
        ["1st", "2nd", "3rd"],
        ["1.2.10", "1.3.0"],
    ],
)
def test_ordinary_factors_pass(levels):
    assert audit_levels("x", levels, never_called) == []


@pytest.mark.parametrize(
    ("levels", "words"),
    [
        (["1.5", "2", "two", "7"], "also text: 'two' in row 21 "),
        (["0", "1", "?"], "also text: '?' in row 21 "),
        (["<5", "7", "12", "40"], "also text: '<5' in row 1 "),
        (["12", "1,095"], "thousands separators or decimal commas: '1,095' in row 11 "),
        (["12", "1\u00a0095,5"], "`thousands`"),
        (["12", "1.095"], "`thousands`"),
        (["1", "2", "3"], "numbers stored as text: '1' in row 1 "),
        (["5%", "7.5%"], "symbols: '5%'"),
        ([f"{i}.5 km" for i in range(20)], "unit: '0.5 km'"),
        (["2024-01-05", "2024-01-06 10:30:00"], "dates: '2024-01-05'"),
        (["unknown", "1/2/24", "31.12.2024"], "dates: '1/2/24' in row 11 "),
        (["5 Jan 2024", "Jan 6, 2024", "07-Jan-24"], "dates"),
        (["North", "South", "north "], "'North' in row 1 and 'north ' in row 21 "),
        (["New York", "New  York"], "case or spaces"),
        (["Aa", "Aa "], "case or spaces"),
        (["No", "no", "Yes"], "case or spaces"),
    ],
)
def test_refusals_name_the_cell_and_the_way_through(levels, words):
    with pytest.raises(CountfitError) as caught:
        audit_levels("my x", levels, lambda index: [10 * index, 99])
    assert words in str(caught.value)
    assert "factor(`my x`)" in str(caught.value)


def test_genotypes_are_kept_with_a_note():
    assert audit_levels("g", ["AA", "Aa", "aa"], never_called) == [
        "In 'g', 'AA', 'Aa' and 'aa' differ only in case and were kept as separate levels."
    ]


def test_first_non_number():
    assert first_non_number(["1", " -2.5 ", "1e3", ".5"]) is None
    assert first_non_number(["1", "1,000", "x"]) == 1
    assert first_non_number(["1_000"]) == 0


def test_nothing_heavy_is_imported():
    code = (
        "import sys, countfit.data.text, countfit.data.files;"
        "assert not {'pandas', 'pyarrow', 'fastexcel'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
