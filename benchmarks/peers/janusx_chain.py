"""One JanusX chain on the training samples, run in JanusX's environment. Reports seconds a sweep.

Its command line has no option for the number of sweeps, so this calls its Python functions. The difference between two
run lengths leaves their set-up out.
"""

import sys
import time

import numpy as np
import pandas as pd
from janusx.pyBLUP import bayes

matrix, table, result, model, sweeps = sys.argv[1:]
y = pd.read_csv(table)["train"].to_numpy()
training = ~np.isnan(y)
genotypes = np.fromfile(matrix, np.float32).reshape(-1, len(y))
known = np.ascontiguousarray(genotypes[:, training], np.float64)
priors = {"prob_in": 0.1, "counts": 1e6} if model == "BayesB" else {}


def chain(length):
    start = time.perf_counter()
    effects = getattr(bayes, model)(y[training], known, n_iter=length, burnin=length // 5, seed=1, **priors)[0]
    return time.perf_counter() - start, np.ravel(effects)


SHORT = 2
set_up = min(chain(SHORT)[0] for _ in range(2))
seconds, effects = chain(int(sweeps))
np.savetxt(result, [(seconds - set_up) / (int(sweeps) - SHORT), *(effects.astype(np.float32) @ genotypes)])
