import numpy as np
from scipy.sparse import csr_array

import mdpcli
from mdpcli.api.loading import load_text
from tests.conftest import SPECS


def bundled(name, **settings):
    return mdpcli.load(SPECS / f"{name}.yaml", set=settings)


def spec(text):
    return load_text(text)


def chain(targets, weights=1.0, reward=0.0):
    """A one-action model from targets[state, branch], starting in state 0."""
    size, branches = targets.shape
    weights = np.broadcast_to(weights, targets.shape)
    shares = (weights / weights.sum(1, keepdims=True)).ravel()
    matrix = csr_array((shares, (np.repeat(np.arange(size), branches), targets.ravel())), shape=(size, size))
    return mdpcli.from_pairs(np.arange(size), np.zeros(size, int), matrix, np.full(size, reward), gamma=0.9), matrix
