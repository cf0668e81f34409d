import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose


def test_several_models_get_a_table_and_nested_tests(run_cli, loans):
    run_cli("fit loans.csv --target cost --drop default --drop region --alpha 0 --out small.json")
    formulas = "cost ~ income + debt + region", "cost ~ income + debt"
    larger, smaller = (smf.ols(formula, loans.to_pandas()).fit() for formula in formulas)
    tests = run_cli("show small.json cost.json --json").json["nested_tests"]
    assert_allclose(tests[1]["p_value"], larger.compare_f_test(smaller)[1])
    assert "nested test" in run_cli("show small.json cost.json").out
    assert "No nested tests" in run_cli("show default.json cost.json").err
    assert run_cli("show small.json cost.json --format latex").out.endswith("\\end{tabular}\n")
    test = run_cli("show cost.json --json --hypothesis -income=debt --hypothesis debt=1").json
    assert_allclose(test["p_value"], larger.f_test("-income = debt, debt = 1").pvalue)
    run_cli("show small.json cost.json --hypothesis debt=0", status=1)


@pytest.mark.parametrize("flags", ["", "--test panel.csv"])
def test_repeated_group_gives_two_way_clusters(run_cli, loans, flags):
    frame = loans["cost", "debt"].to_pandas()
    frame = frame.assign(firm=frame.index // 10, year=frame.index % 10)
    frame.to_csv("panel.csv", index=False)
    run_cli(f"fit panel.csv --target cost --alpha 0 --group firm --group year --out m.json {flags}")
    groups = {"groups": frame[["firm", "year"]].to_numpy()}
    expected = smf.ols("cost ~ debt", frame).fit(cov_type="cluster", cov_kwds=groups)
    terms = run_cli("show m.json --json").json["terms"]
    assert_allclose([term["std_err"] for term in terms], expected.bse)
    run_cli("evaluate m.json panel.csv")
