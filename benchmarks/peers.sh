#!/bin/sh
# Installs the peers. Some need older libraries, so each of those gets its own environment.
# glmnet and mgcv come from R: on Debian, apt-get install r-cran-glmnet r-cran-mgcv.
set -eu
environments=${LINEAL_PEERS:-$(dirname "$0")/../.venv-peers}
create_environment() {
    name=$1
    shift
    python -m venv "$environments/$name"
    "$environments/$name/bin/pip" install --quiet "$@"
}
python -m pip install --quiet glum interpret-core lightgbm pyfixest skglm statsmodels
create_environment intelex scikit-learn-intelex "scikit-learn<1.9" packaging setuptools
create_environment adelie adelie "numpy<2"
create_environment snapml snapml
create_environment dask-ml dask-ml "scipy<1.17"
create_environment spark pyspark numpy scipy pandas pyarrow  # it needs Java 17
