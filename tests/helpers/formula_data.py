"""A table with each type of column, and formulas that use each kind of term."""

import numpy as np
import pandas as pd

FORMULAS = [
    "log(y) ~ x * zone + I(z^2) + sqrt(z):kind",
    "y ~ bs(z, 5) * kind + poly(x, 3) + cut(z, [1, 1.5, 2.25, inf]) + offset(log(z))",
    "y ~ 0 + C(year) + year:x + I(x / z) + I(zone == 'east'):z + cut(x, 3):kind",
    "y ~ I(z^x) + I(2^x) + I(abs(x)^1.5) + I(z^-2) + log1p(z) + exp(-x) + I(x != 0) + x:z:kind",
    "y ~ zone:kind + x:log(z) + x:I(x > 0)",
]


def make_frame(row_count=240, seed=0):
    rng = np.random.default_rng(seed)
    x, z = rng.normal(size=row_count).round(1), rng.uniform(1, 3, row_count).round(2)
    frame = pd.DataFrame({"x": x, "z": z, "year": rng.choice([9, 10, 2000], row_count)})
    frame["zone"] = rng.choice(["west", "east", "North"], row_count, p=[0.5, 0.3, 0.2])
    frame["kind"] = rng.choice(["u", "v"], row_count)
    mean = np.exp(0.3 * x + 0.4 * (frame["zone"] == "east"))
    frame["y"], frame["count"] = rng.gamma(8, mean / 8), rng.poisson(mean * z)
    return frame
