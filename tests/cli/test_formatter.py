import pytest

from lineal.cli.formatter import format_flag
from lineal.exceptions import NO_VALUE, format_parameter
from lineal.thresholds import MinRecall


@pytest.mark.parametrize(
    ("name", "value", "expected"),
    [
        ("alpha", "auto", "--alpha auto"),
        ("alpha", 0, "--alpha 0"),
        ("max_iter", NO_VALUE, "--max-iter"),
        ("date_order", NO_VALUE, "--date-order"),
        ("firth", True, "--firth"),
        ("standardize", False, "--no-standardize"),
        ("groups", NO_VALUE, "--group"),
        ("loss", "huber(delta=2)", "--loss 'huber(delta=2)'"),
        ("threshold", MinRecall(0.9), "--min-recall"),
        ("LinearRegressor", NO_VALUE, "--task regression"),
        ("delta", 2, "delta=2"),
    ],
)
def test_a_parameter_is_spelled_as_its_flag(name, value, expected):
    assert format_flag(name, value) == expected


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("--max-iter 0", "--max-iter must be"),
        ("--tol -1", "--tol must be"),
        ("--min-recall 95", "--min-recall must be"),
        ("--drop alpha=1", "'alpha=1'"),
    ],
)
def test_library_errors_name_flags_and_keep_users_text(run_cli, flags, expected):
    assert expected in run_cli(f"fit loans.csv --target default {flags}", status=1).err
    assert format_parameter("max_iter", 0) == "max_iter=0"
