"""States that are combinations of variables, laid out by those that vary, and the choice of a plane among many."""

from math import prod

import numpy as np

from mdpcli.linalg.arrays import NONE, Indices
from mdpcli.model.variables import Assignments, Variable
from mdpcli.render.text import safe
from mdpcli.render.view import View
from mdpcli.wording import compact

FEWEST_STATES = 7  # Fewer are read best as a plain table.
SAMPLE = 4_000  # States.
HUBS = 20


class Slice:
    """Of each variable that varies, it keeps the stretch of values that occur."""

    def __init__(self, names: Assignments, states: Indices) -> None:
        self.names, self.states = names, np.sort(states)
        self.variables: list[Variable] = []
        self.places: list[Indices] = []
        self.fixed: dict[int, int] = {}
        for axis, (name, values) in enumerate(names.variables):
            place = names.coordinate(axis, self.states)
            if (low := int(place.min())) == (high := int(place.max())):
                self.fixed[axis] = low
            else:
                self.variables.append(Variable(name, values[low : high + 1]))
                self.places.append(place - low)

    @property
    def pattern(self) -> str:
        """For `--state`. A family is written as a list if all of it is fixed."""
        families: dict[str, list[int]] = {}
        for axis, variable in enumerate(self.names.variables):
            families.setdefault(variable.name.partition("[")[0], []).append(axis)
        parts = []
        for axes in families.values():
            known = [(*self.names.variables[axis], self.fixed[axis]) for axis in axes if axis in self.fixed]
            text = ",".join(f"{name}={values[place]}" for name, values, place in known)
            parts.append(compact(text) if len(known) == len(axes) else safe(text))
        return ",".join(filter(None, parts))

    @property
    def where(self) -> str:
        return f" at {self.pattern}" if self.fixed else ""

    @property
    def shape(self) -> list[int]:
        return [len(variable.values) for variable in self.variables]

    @property
    def state_at(self) -> Indices:
        box = np.full(self.shape, NONE)
        box[tuple(self.places)] = self.states
        return box

    def fill(self, view: View) -> float:
        """The share of its box that has a finite value."""
        return int(np.count_nonzero(view.is_finite[self.states])) / prod(self.shape)


def flat_slice(names: Assignments, states: Indices) -> Slice | None:
    """Unless more than two variables vary, which a sample shows at once among millions of states."""
    sample = states[np.random.default_rng(0).integers(len(states), size=SAMPLE)] if len(states) > SAMPLE else states
    part = Slice(names, sample)
    if len(part.variables) <= 2 and sample is not states:
        part = Slice(names, states)
    return part if len(part.variables) <= 2 else None


def busiest_plane(view: View, names: Assignments) -> Slice | None:
    """Through a state that play visits often, along the two variables that take in most others; if that is no void."""
    states = view.telling(SAMPLE)
    places = np.column_stack(names.coordinates(states))
    weight = np.sqrt(view.visits[states]) + 1e-6  # The root favours many states over one.
    sizes, planes = np.array(names.shape, float), []
    is_roomy = np.triu(np.outer(sizes, sizes) >= FEWEST_STATES, 1) & np.outer(sizes > 1, sizes > 1)
    for hub in places[:HUBS]:
        differs = places != hub
        apart = differs.sum(axis=1)
        along = (weight * (apart == 1)) @ differs
        scores = (differs.T * (weight * (apart == 2))) @ differs + along + along[:, None] + weight[apart == 0]
        scores = scores.round(9) * is_roomy
        planes.append((scores.max(), np.unravel_index(scores.argmax(), scores.shape), hub.tolist()))
    score, free, hub = max(planes, key=lambda plane: plane[0])
    if not score:
        return None
    plane = names.having({axis: place for axis, place in enumerate(hub) if axis not in free})
    part = Slice(names, plane if view.is_whole else plane[np.isin(plane, view.states)])
    return part if len(part.states) >= FEWEST_STATES and part.fill(view) >= 1 / 4 else None
