"""Dynamics that hide sparse ones, as a factored model with too many pairs to list would."""

from math import inf

from mdpcli.graph.pairs import Choice

SHARED = "state_count terminal pair_count is_exact rounding work reachable absorbing offers first_actions action_counts"


class Unlisted:
    """Has one sparse table, or one for each step. Whatever goes by row fails the test."""

    size, flat_size = 1, inf

    def __init__(self, *steps, may_list_all=True):
        self.steps, self.may_list_all = steps, may_list_all
        self.varies, self.largest_reward = len(steps) > 1, max(step.largest_reward for step in steps)

    def __getattr__(self, name):
        assert name in [*SHARED.split(), "keeping"], f"{name} would list all pairs"
        return getattr(self.steps[0], name)

    @property
    def negated(self):
        return self._of(step.negated for step in self.steps)

    def at(self, step):
        return self._of([self.steps[step]]) if self.varies else self

    def description(self):
        return ["One factor.", "A backup costs little."]

    def pairs_of(self, states):
        pairs = self.steps[0].pairs_of(states)
        assert self.may_list_all or pairs.row_count < self.pair_count
        return pairs

    def backup(self, values, gamma, margin):
        return _of_actions(self.steps[0].backup(values, gamma, margin))

    def policy_operator(self, gamma):
        return _Operator(self.steps[0], gamma)

    def _of(self, steps):
        return type(self)(*steps, may_list_all=self.may_list_all)


class Listable(Unlisted):
    """Lists its pairs, or all its transitions, when asked."""

    flat_size = 1
    pairs = property(lambda self: self.steps[0].pairs)
    flat = property(lambda self: self if self.varies else self.steps[0])


class _Operator:
    def __init__(self, sparse, gamma):
        self.pairs, self.own = sparse.pairs, sparse.policy_operator(gamma)

    def __getattr__(self, name):
        return getattr(self.own, name)

    def first_backup(self, start):
        return _of_actions(self.own.first_backup(start))

    def next_backup(self, previous, margin):
        return _of_actions(self.own.next_backup(previous, margin))

    def follow(self, choice):
        self.own.follow(Choice(lambda: self.pairs, actions=choice.actions))


def _of_actions(step):
    def refuse():
        raise AssertionError("a choice was asked for its rows")

    return step._replace(choice=Choice(refuse, actions=step.choice.actions))
