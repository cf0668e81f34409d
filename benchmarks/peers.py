"""How each library is asked for the same fit. Each function takes a workload and a tolerance.

It returns (coef, intercept), or for a path one row of each per alpha. A function may add a third
value, the seconds that count, where it has to cross into another program.
"""

import subprocess
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from scipy import sparse
from workloads import DELTA, QUANTILE


def _get_coefficients(model):
    return model.coef_, model.intercept_


def _fit_model(model, workload):
    return _get_coefficients(
        model.fit(
            workload.X if workload.frame is None else workload.frame,
            workload.y,
            sample_weight=workload.weight,
        )
    )


def fit_lineal(workload, tol):
    import lineal

    loss = {"huber": f"huber({DELTA})", "quantile": f"quantile({QUANTILE})"}.get(
        workload.loss, workload.loss
    )
    classifies = workload.loss in ("logistic", "softmax", "hinge")
    estimator_class = lineal.LinearClassifier if classifies else lineal.LinearRegressor
    model = estimator_class(
        loss, workload.penalty, standardize=False, fit_intercept=workload.intercept, tol=tol
    )
    if np.ndim(workload.alpha):
        path = lineal.path(model, workload.X, workload.y, alphas=workload.alpha, held_out=False)
        return path.coef, path.intercept
    return _fit_model(model.set_params(alpha=workload.alpha), workload)


def fit_scikit_learn(solver, workload, tol):
    from sklearn import linear_model as lm
    from sklearn.svm import LinearSVC

    summed_alpha = workload.alpha * len(workload.y)
    if (
        workload.loss == "hinge"
    ):  # a large constant feature makes its penalized intercept nearly free
        options = {"fit_intercept": workload.intercept, "intercept_scaling": 3, "max_iter": 100_000}
        model = LinearSVC(loss="hinge", C=1 / summed_alpha, tol=tol * 10, **options)
    elif workload.loss == "poisson":
        model = lm.PoissonRegressor(alpha=workload.alpha, solver=solver, tol=tol, max_iter=1000)
    elif workload.loss == "quantile":
        model = lm.QuantileRegressor(quantile=QUANTILE, alpha=0, solver=solver)
    elif workload.penalty == "l1" and workload.loss == "squared":
        model = lm.Lasso(workload.alpha, tol=tol, max_iter=100_000)
    elif workload.loss == "squared":
        model = lm.Ridge(summed_alpha, solver=solver, tol=tol)
    else:
        options = {"l1_ratio": 1, "intercept_scaling": 100} if workload.penalty == "l1" else {}
        model = lm.LogisticRegression(
            C=1 / summed_alpha, solver=solver, tol=tol, max_iter=2000, **options
        )
    return _fit_model(model, workload)


def fit_intelex(workload, tol):
    from sklearnex import linear_model as lm

    if workload.loss == "squared":
        return _fit_model(lm.Ridge(workload.alpha * len(workload.y)), workload)
    model = lm.LogisticRegression(C=1 / (workload.alpha * len(workload.y)), tol=tol, max_iter=2000)
    return _fit_model(model, workload)


def fit_snapml(workload, tol):
    from snapml import LogisticRegression

    options = {"fit_intercept": True, "intercept_scaling": 3.0, "n_jobs": 2, "max_iter": 1000}
    return _get_coefficients(
        LogisticRegression(regularizer=workload.alpha * len(workload.y), tol=tol, **options).fit(
            workload.X, workload.y
        )
    )


def fit_glum(workload, tol):
    from glum import GeneralizedLinearRegressor

    family = {"squared": "normal", "logistic": "binomial", "poisson": "poisson"}[workload.loss]
    model = GeneralizedLinearRegressor(
        family=family, alpha=workload.alpha, l1_ratio=0, gradient_tol=tol
    )
    return _fit_model(model, workload)


def fit_skglm(workload, tol):
    from skglm import GeneralizedLinearEstimator, datafits, penalties, solvers

    if workload.loss == "logistic":
        components = (
            datafits.Logistic(),
            penalties.L1(workload.alpha),
            solvers.ProxNewton(tol=tol * workload.alpha),
        )
    else:
        datafit = datafits.Huber(DELTA) if workload.loss == "huber" else datafits.Quadratic()
        components = datafit, penalties.L1(workload.alpha), solvers.AndersonCD(tol=tol)
    return _get_coefficients(GeneralizedLinearEstimator(*components).fit(workload.X, workload.y))


def fit_statsmodels(workload, tol):
    import statsmodels.api as sm

    X = sm.add_constant(workload.X)
    if workload.loss == "quantile":
        params = sm.QuantReg(workload.y, X).fit(QUANTILE, p_tol=tol, max_iter=5000).params
    else:
        model = sm.RLM(workload.y, X, M=sm.robust.norms.HuberT(DELTA))
        params = model.fit(start_scale=1.0, update_scale=False, conv="coefs", tol=tol).params
    return params[1:], params[0]


def fit_adelie(workload, tol):
    import adelie as ad

    glm = (ad.glm.gaussian if workload.loss == "squared" else ad.glm.binomial)(
        workload.y.astype(float)
    )
    X = ad.matrix.sparse(workload.X, method="naive") if sparse.issparse(workload.X) else workload.X
    options = {"tol": tol**2 * 1e-3, "irls_tol": tol**2 * 1e-3, "early_exit": False}
    fit = ad.grpnet(X, glm, lmda_path=np.atleast_1d(workload.alpha), progress_bar=False, **options)
    keep = slice(None) if np.ndim(workload.alpha) else -1
    return fit.betas.toarray()[keep], fit.intercepts[keep]


_GLMNET = """
suppressMessages(library(glmnet)); a <- commandArgs(TRUE); setwd(a[1])
get <- function(name, what = "double") readBin(name, what, file.size(name))
y <- get("y"); lambda <- get("alpha")
X <- if (file.exists("i")) sparseMatrix(i = get("i", "integer"), p = get("p", "integer"),
  x = get("x"), index1 = FALSE, dims = c(length(y), as.integer(a[4]))) else
  matrix(get("x"), length(y))
seconds <- system.time(fit <- glmnet(X, y, a[2], lambda = lambda, standardize = FALSE,
  thresh = as.numeric(a[3]), maxit = 1e7))[["elapsed"]]
writeBin(c(seconds, as.vector(as.matrix(coef(fit)))), "out")
"""


def fit_glmnet(workload, tol):
    with tempfile.TemporaryDirectory() as directory:
        arrays = {"y": workload.y.astype(float), "alpha": np.atleast_1d(workload.alpha)}
        if sparse.issparse(workload.X):
            arrays |= {"x": workload.X.data, "i": workload.X.indices, "p": workload.X.indptr}
        for name, array in ({"x": getattr(workload.X, "T", None)} | arrays).items():
            array.tofile(Path(directory, name))
        Path(directory, "fit.R").write_text(_GLMNET)
        family = "gaussian" if workload.loss == "squared" else "binomial"
        arguments = [directory, family, str(tol**2 * 1e-3), str(workload.X.shape[1])]
        subprocess.run(["Rscript", Path(directory, "fit.R"), *arguments], check=True)
        out = np.fromfile(Path(directory, "out"))
    table = out[1:].reshape(-1, workload.X.shape[1] + 1)[
        slice(None) if np.ndim(workload.alpha) else -1
    ]
    return table[..., 1:], table[..., 0], out[0]


_SOLVERS = [
    "cholesky",
    "lsqr",
    "lbfgs",
    "newton-cholesky",
    "newton-cg",
    "liblinear",
    "cd",
    "highs-ipm",
]
FIT_FUNCTIONS = {f"scikit-learn {name}": partial(fit_scikit_learn, name) for name in _SOLVERS} | {
    name.removeprefix("fit_"): function
    for name, function in globals().items()
    if name.startswith("fit_") and function is not fit_scikit_learn
}
