import pytest

from support.checks import graded, outcomes

NUMBER = {"type": "number", "from": "expect"}


def wrong_among(evals, check, rows):
    found = outcomes(evals, check, [{"text": text, "expect": value} for text, value, _ in rows])
    return [(*row, got) for row, got in zip(rows, found, strict=True) if got != row[2]]


def test_the_last_number_counts_in_english_and_german(evals):
    rows = [
        ("She makes $180.", 18, "fail"),
        ("9 * 2 = **18**.", 18, "pass"),
        ("18 at first, then 20", 18, "fail"),
        ("It is 18 [doc:prices#2024].", 18, "pass"),
        ("The total is $1,234.50.", 1234.5, "pass"),
        ("Das macht 1.234,50 €.", 1234.5, "pass"),
        ("Das macht 1\u202f234,5 €.", "1,234.50", "pass"),
        ("Das macht 1.234 €.", 1.234, "fail"),
        ("The answer is 1.234", 1234, "fail"),
        ("18,000", 18, "fail"),
        ("It fell to −5.", -5, "pass"),
        ("It fell to -$5.", 5, "fail"),
        ("Pages 3-5", 5, "pass"),
        ("About 2.5 million", 2_500_000, "pass"),
        (r"$\boxed{1{,}234}$ is the answer", 1234, "pass"),
        (r"So $-\frac{3}{4}$", -0.75, "pass"),
        (r"So $\frac{3}{4}$", 4, "fail"),
        ("It takes 1 1/2 cups", 1.5, "pass"),
        ("It is 12 m^2", 12, "pass"),
        (r"$\boxed{24}\text{ cm}^2$", 24, "pass"),
        (r"$24\,\mathrm{m\,s}^{-1}$", 24, "pass"),
        (r"It is $2^{10}$", 1024, "pass"),
        (r"$1.5 \times 10^3$", 1500, "pass"),
        ("1" * 30, int("1" * 30), "pass"),
        ("1" * 30, int("1" * 29 + "2"), "fail"),
        ("₹1,23,456", 123_456, "pass"),
        ("3/4", 0.75, "pass"),
        ("Nothing is left: 0", 0, "pass"),
        ("I do not know.", 0, "fail"),
        ("9" * 5000, 1, "fail"),
        ("1", "many", "error"),
        ("1", True, "error"),
    ]
    assert wrong_among(evals, NUMBER, rows) == []


def test_an_expected_value_that_only_ends_in_a_number_is_not_taken_for_it(evals):
    unclear = ["(20.75)", "($1,020.75)", "$ (20.75)", "20.75-", "20,75 €-", "#DIV/0!"]
    unclear += ["2026-06-20", "20.06.2020", "6/1/20", "10:20", "2026-06-01 09:20"]
    clear = ["20", " 20 €", "20,-", "20.- CHF", "$20.00", "40/2", "5 * 4 = 20\n#### 20", "2e1"]
    rows = [("20", value, "error") for value in unclear] + [("20", v, "pass") for v in clear]
    assert wrong_among(evals, NUMBER, rows) == []


@pytest.mark.parametrize(("notation", "passing"), [("en", 1.234), ("de", 1234)])
def test_a_notation_allows_one_reading(evals, notation, passing):
    rows = [("1.234", value, "pass" if value == passing else "fail") for value in (1.234, 1234)]
    assert wrong_among(evals, NUMBER | {"notation": notation}, rows) == []


def test_a_tolerance_includes_its_end(evals):
    check = {"type": "number", "of": "json.total", "value": 1, "tolerance": 0.01}
    totals = ["1.01", '"0,99 €"', "1.011", "true", "null"]
    grades = graded(evals, check, [f'{{"total": {total}}}' for total in totals])
    assert [grade["outcome"] for grade in grades] == ["pass"] * 2 + ["fail"] * 3
    assert grades[2]["reason"] == "json.total is 1.011, not 1 ± 0.01"
