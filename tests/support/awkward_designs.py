"""Random tables whose scales, means and redundant columns defeat solvers."""

import numpy as np
import pandas as pd

FORMULAS = [
    *("y ~ 1", "y ~ x", "y ~ 0 + x", "y ~ 0 + x + z", "y ~ x + z + u", "y ~ x * g", "y ~ 0 + g + x"),
    *("y ~ x + z + near", "y ~ x + I(x^2) + I(x^3)", "y ~ x * z * u", "y + o ~ x + offset(o)", "o ~ x + offset(o)"),
    *("y ~ m + f + x", "y ~ x + m + f + z", "y ~ x + z + I(x + z)"),
]


def draw_table(seed):
    rng = np.random.default_rng(seed)
    n = int(rng.choice([3, 5, 8, 20, 60, 300, 3000]))

    def column():
        return (rng.normal(size=n) + rng.choice([0, 0, 3, 1e3, 1e6, 1e9])) * 10.0 ** rng.choice([0, 0, -9, -4, 3, 8])

    data = pd.DataFrame({name: column() for name in "xzu"})
    data["g"] = ["a", "b", *rng.choice(list("abc"), n)[2:]]
    data["near"] = data.x + data.z * 10.0 ** rng.integers(-16, 0)
    data["o"] = rng.normal(size=n) * rng.choice([1, 1e6])
    data["w"] = rng.random(n) ** rng.choice([1, 10]) * rng.choice([1, 1e8, 1e-8])
    data["w"] *= np.append([1, 1], rng.random(n - 2) > rng.choice([0, 0.2]))
    signal = (data.x - data.x.mean()) / data.x.std() + rng.normal(size=n) * rng.choice([1, 1, 1e-6, 1e-13, 0])
    data["y"] = (signal + rng.choice([0, 0, 100, 1e8, 1e13])) * 10.0 ** rng.choice([0, -8, 8])
    data["m"] = (data.g == "a") * 1.0
    data["f"] = 1 - data.m
    return data
