"""Each link against its inverse, and against SciPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit, softmax

from lineal.exceptions import ParameterError
from lineal.links import LINKS, get_link


@pytest.mark.parametrize("name", LINKS)
def test_inverse_undoes_link_and_has_the_declared_derivative(name):
    link, mean = get_link(name), np.array([[0.1, 0.3, 0.6], [0.7, 0.2, 0.1]])
    score, step = link.link(mean), np.array([1e-6, 0, 0])
    assert_allclose(link.inverse(score), mean)
    expected = (link.inverse(score + step) - link.inverse(score - step))[:, 0] / 2e-6
    assert_allclose(link.compute_inverse_derivative(score)[:, 0], expected, rtol=1e-8)


@pytest.mark.filterwarnings("error")
def test_probabilities_are_accurate_in_both_tails():
    score = np.array([[-1000.0], [-50], [0], [50], [1000]])
    both = np.hstack([-score, score])
    assert_allclose(get_link("logit").compute_probabilities(score), expit(both), rtol=1e-14)
    assert_allclose(get_link("softmax").compute_probabilities(both), softmax(both, 1), rtol=1e-14)


def test_an_unknown_link_names_the_nearest():
    with pytest.raises(ParameterError, match="Did you mean 'logit'"):
        get_link("logitt")
