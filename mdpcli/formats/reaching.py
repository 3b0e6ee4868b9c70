"""Poses the probability of reaching some states as a total reward."""

from dataclasses import replace

import numpy as np

from mdpcli.formats.draft import Draft
from mdpcli.linalg.arrays import Indices, Mask, Numbers, as_fractions, indices, owners
from mdpcli.model import Listed


def paying_for_reaching(draft: Draft, goal: Mask, starts: Indices) -> Draft:
    """A move into `goal` pays 1 and ends the episode.

    An episode that starts in the goal never moves into it. So such a start state keeps one row, which pays 1 and
    leads to the added terminal state `reached`, and all moves into it lead there instead.
    """
    inside = np.zeros_like(goal)
    inside[starts] = goal[starts]
    draft = draft.without_rows_of(goal & ~inside)
    if inside.any():
        draft, goal = _with_exit(draft, goal, inside), np.append(goal, True)
    reward, exact = goal.take(draft.target, mode="clip").astype(float), draft.exact

    def in_fractions() -> tuple[Numbers, Numbers]:
        return exact()[0] if exact else as_fractions(draft.probability), as_fractions(reward)

    return replace(draft, reward=reward, exact=in_fractions)


def _with_exit(draft: Draft, goal: Mask, inside: Mask) -> Draft:
    state, count, locate = owners(draft.first_row), len(draft.states), draft.places.state
    draft = draft.keeping(~inside[state] | (draft.first_row[state] == np.arange(len(state))))
    exits = inside[owners(draft.first_row)][owners(draft.first_entry)] | inside.take(draft.target, mode="clip")
    return replace(
        draft,
        states=Listed([*draft.states, "reached"]),
        first_row=np.append(draft.first_row, draft.first_row[-1]),
        # A target that was no state must not become one.
        target=indices(
            np.where(draft.target >= count, draft.target.clip(count + 1), np.where(exits, count, draft.target))
        ),
        terminal=np.append(goal & ~inside, True),
        places=draft.places._replace(state=lambda at: locate(at) if at < count else None),
    )
