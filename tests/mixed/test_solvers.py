"""The mixed model's linear solvers against LAPACK and SciPy."""

import numpy as np
import pytest
from scipy.sparse.linalg import cg

from elpgv_dist.mixed import conjugate
from elpgv_dist.mixed.equations import Equations, incidence


def system(rng, size, large, top):
    """A matrix whose eigenvalues are 1, but for some `large` ones that reach up to `top`."""
    vectors = np.linalg.qr(rng.normal(size=(size, min(large, size))))[0]
    return (np.eye(size) + vectors * np.geomspace(1, top, vectors.shape[1]) @ vectors.T).astype(np.float32)


@pytest.mark.parametrize("seed", range(20))
def test_block_gradients_meet_their_tolerance_with_any_right_sides(seed):
    rng = np.random.default_rng(seed)
    size = int(rng.choice([1, 5, 31, 33, 400]))
    matrix = system(rng, size, 150, 10 ** rng.uniform(0, 4))
    right = (rng.normal(size=(size, 32)) * 10 ** rng.uniform(-8, 8, 32)).astype(np.float32)
    right[:, 1], right[:, 2], right[:, 3] = 0, right[:, 0], right[:, 0] * (1 + 1e-4 * rng.normal(size=size))
    wanted = int(rng.integers(4, 33))
    exact = np.linalg.solve(matrix.astype(float), right[:, :wanted])
    start = 1.3 * exact if seed % 2 else None
    found, converged = conjugate.solve(lambda vectors: matrix @ vectors, right, wanted, 2e-3, start)
    error, whole = (conjugate.dots(each, matrix @ each) for each in (found - exact, exact))
    assert converged
    assert (error <= 2e-3**2 * whole).all()


def test_a_block_takes_far_fewer_steps_than_one_column():
    rng = np.random.default_rng(0)
    matrix, steps, alone = system(rng, 1000, 128, 1000), [], []
    right = rng.normal(size=(1000, 32)).astype(np.float32)
    assert conjugate.solve(lambda vectors: steps.append(None) or matrix @ vectors, right, 1, 2e-3)[1]
    cg(matrix, right[:, 0], rtol=2e-3, callback=alone.append)
    assert 4 * len(steps) < len(alone)


@pytest.mark.parametrize("shape", [(), (1,), (32,)])
def test_the_sparse_equations_of_crossed_terms_equal_the_dense_ones(shape):
    rng = np.random.default_rng(1)
    levels, ratios, weight = [4, 60, 200], [np.inf, 0.01, 30], rng.uniform(0.1, 5, 500)
    equations = Equations([incidence(rng.integers(count, size=500), count) for count in levels], ratios, weight)
    matrix, right = equations.matrix.toarray(), rng.normal(size=(sum(levels), *shape))
    left = matrix.T * weight @ matrix + np.diag(np.repeat(1 / np.array(ratios), levels))
    assert equations.solve(right) == pytest.approx(np.linalg.solve(left, right), rel=1e-8)
