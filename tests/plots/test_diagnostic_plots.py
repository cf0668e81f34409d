import numpy as np
import pytest
import statsmodels.api as sm
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy.stats import norm

from lineal import LinearRegressor, plots


@pytest.mark.parametrize(
    ("loss", "family"), [("squared", sm.families.Gaussian()), ("poisson", sm.families.Poisson())]
)
def test_points_match_statsmodels(loss, family):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(60, 2)), rng.poisson(3, 60)
    X[7], y[7] = 4, 15
    model, fit = LinearRegressor(loss, alpha=0).fit(X, y), sm.GLM(y, sm.add_constant(X), family)
    fit = fit.fit(tol=1e-12)
    leverage = fit.get_hat_matrix_diag()
    scale = np.sqrt(fit.scale * (1 - leverage))
    pearson, deviance = fit.resid_pearson / scale, fit.resid_deviance / scale
    expected = {
        plots.qq: [norm.ppf((deviance.argsort().argsort() + 0.5) / 60), deviance],
        plots.scale_location: [family.link(fit.mu), np.sqrt(np.abs(pearson))],
        plots.leverage: [leverage, pearson],
    }
    for plot, points in expected.items():
        ax = plot(model, X, y, ax=Figure().subplots())
        assert_allclose(ax.collections[0].get_offsets().T, points, rtol=1e-6)
        assert "7" in [text.get_text() for text in ax.texts]


def test_penalized_model_is_refused():
    X, y = [[0], [1], [2]], [1, 3, 4]
    with pytest.raises(ValueError, match="alpha=0"):
        plots.qq(LinearRegressor(alpha=1).fit(X, y), X, y, ax=Figure().subplots())
