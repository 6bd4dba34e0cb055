import numba
import numpy as np
import pytest
from scipy import stats

from elpgv_dist.engine import draws
from elpgv_dist.engine.vectors import full, lanes_of, load, store
from tests.engine.plain_draws import Draws, threefry

LANES = lanes_of(32)
STREAM = draws.Stream(draws.keys_of(range(32)), 7)
WORDS, NORMAL, GAMMA, ABOVE = range(4)


@numba.njit
def draw(kind, parameter, stream, lanes):
    out, words = np.empty((10_000, 32), np.float32), np.empty((4, 32), np.uint32)
    for i in range(len(out)):
        four = draws.words(stream, 5, i, 2, lanes)
        for k in range(4):
            store(words, k, four[k])
        if kind == GAMMA:
            store(out, i, draws.gamma(full(parameter, lanes), stream, 1, i, lanes))
        elif kind == ABOVE:
            store(out, i, draws.normal_above(full(parameter, lanes), stream, 1, i, lanes))
        else:
            store(out, i, draws.normal(four[0], four[1]))
    return out.astype(np.float64), words


@numba.njit
def exp_and_log(x, lanes):
    out = np.empty((2, len(x)), np.float32)
    for i in range(len(x) // 32):
        store(out[0], i, draws.exp(load(x, i, lanes)))
        store(out[1], i, draws.log(load(out[0], i, lanes)))
    return out


def test_the_generator_is_threefry():
    assert threefry([0] * 4, [0] * 4) == [0x531C7E4F, 0x39491EE5, 0x2C855A92, 0x3D6ABF9A]  # Random123's known answer
    words = draw(WORDS, 0.0, STREAM, LANES)[1]
    for lane in range(32):
        assert words[:, lane].tolist() == Draws(STREAM.keys[:, lane], 7).words(5, 9999, 2)


def test_exp_and_log_are_as_exact_as_float32_allows():
    x = np.linspace(-39, 39, 3200, dtype=np.float32)
    powers, logs = exp_and_log(x, LANES)
    np.testing.assert_allclose(powers, np.exp(x.astype(float)), rtol=5e-6)
    np.testing.assert_allclose(logs, np.log(powers.astype(float)), rtol=3e-7, atol=1e-7)


@pytest.mark.parametrize(
    ("kind", "parameter", "distribution"),
    [(NORMAL, 0.0, stats.norm())]
    + [(GAMMA, shape, stats.gamma(shape)) for shape in (1.0, 2.5, 40.0, 1e6)]
    + [(ABOVE, bound, stats.truncnorm(bound, np.inf, loc=-bound)) for bound in (-3.0, -0.5, -0.4, 1.0, 12.0)],
)
def test_draws_have_their_distribution_and_are_independent(kind, parameter, distribution):
    values = draw(kind, parameter, STREAM, LANES)[0]
    assert stats.kstest(values.ravel(), distribution.cdf).pvalue > 0.001
    for a, b in (values[1:], values[:-1]), (values[:, 1:], values[:, :-1]):
        assert abs(np.corrcoef(a.ravel(), b.ravel())[0, 1]) < 0.008
