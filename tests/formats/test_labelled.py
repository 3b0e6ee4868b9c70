from pathlib import Path

import numpy as np
import pytest

import mdpcli
from tests.formats.helpers import values

pd = pytest.importorskip("pandas")

NAMES = ["young", "grown", "old"]
P = [pd.DataFrame(rows, NAMES, NAMES) for rows in ([[0.1, 0.9, 0], [0.1, 0, 0.9], [0.1, 0, 0.9]], [[1, 0, 0]] * 3)]
R = pd.DataFrame([[0, 0], [0, 1], [4, 2]], NAMES, ["wait", "cut"])
BEST = pytest.approx({"young": 26.244, "grown": 29.484, "old": 33.484})
# Cutting only what is old: old = 2 + 0.9 young, and each younger one is 0.81 of the next plus 0.09 young.
CUT_OLD = np.linalg.solve([[0.91, -0.81, 0], [-0.09, 1, -0.81], [-0.9, 0, 1]], [0, 0, 2])


@pytest.fixture
def forest():
    return mdpcli.from_matrices(P, R, gamma=0.9)


@pytest.mark.parametrize(
    "policy",
    [
        pd.Series({"old": "cut", "young": "wait", "grown": "wait"}),
        pd.Series({"old": 1, "young": 0, "grown": 0}),
        pd.Series([0, 0, 1]),
        pd.Series([0, 0, 1])[::-1],
        pd.DataFrame({"cut": {"old": 1}, "wait": {"old": 0, "grown": 1, "young": 1}}),
    ],
)
def test_a_policy_is_read_by_its_labels(forest, policy):
    assert mdpcli.evaluate(forest, policy).values == pytest.approx(CUT_OLD)


@pytest.mark.parametrize("index", [["a", "b", "c"], ["old", "old", "young"], [1, 2, 3]])
def test_labels_that_do_not_fit_are_refused(forest, index):
    with pytest.raises(mdpcli.UsageError, match="label"):
        mdpcli.evaluate(forest, pd.Series(["wait"] * 3, index))
    with pytest.raises(mdpcli.UsageError, match="label"):
        mdpcli.from_matrices(P, R.set_axis(index), gamma=0.9)


def test_numbers_that_could_be_names_or_positions_are_refused():
    model = mdpcli.from_matrices(P, R.to_numpy(), actions=["1", "0"], gamma=0.9)
    with pytest.raises(mdpcli.UsageError, match="names or positions"):
        mdpcli.evaluate(model, pd.Series([0, 0, 1]))


def test_a_result_comes_back_as_a_series():
    model = mdpcli.load(Path(__file__).parents[2] / "specs/student.yaml")
    policy = pd.Series(dict(mdpcli.solve(model).policy)).sort_index(ascending=False)
    assert mdpcli.evaluate(model, policy).start_value == pytest.approx(6)


def test_matrices_are_aligned():
    shuffled = [P[0].iloc[[2, 0, 1], [1, 0, 2]], P[1].iloc[:, ::-1]]
    assert values(mdpcli.from_matrices(shuffled, R[::-1], gamma=0.9)) == BEST
    named = mdpcli.from_matrices(shuffled, R[["cut", "wait"]], states=NAMES, actions=["wait", "cut"], gamma=0.9)
    assert list(named.states) == NAMES and values(named) == BEST
    started = mdpcli.from_matrices(P, R, start=pd.Series({"old": 0.25, "young": 0.75}), gamma=0.9)
    assert mdpcli.solve(started).start_value == pytest.approx(0.25 * 33.484 + 0.75 * 26.244)


def test_pairs_must_share_their_index():
    pairs = pd.DataFrame({"state": [0, 1, 2] * 2, "action": [0] * 3 + [1] * 3, "reward": R.to_numpy().T.ravel()})
    moves = pd.concat(P, ignore_index=True).iloc[:, ::-1]
    assert values(mdpcli.from_pairs(pairs.state, pairs.action, moves, pairs.reward, states=NAMES, gamma=0.9)) == BEST
    with pytest.raises(mdpcli.UsageError, match="same index"):
        mdpcli.from_pairs(pairs.state, pairs.action, moves, pairs.reward.sort_values(), gamma=0.9)
