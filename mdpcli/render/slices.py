"""Some states that are combinations of variables, laid out by the variables that vary among them."""

import numpy as np

from mdpcli.linalg.arrays import NONE, Indices
from mdpcli.model.variables import Assignments, Variable
from mdpcli.render.text import safe


class Slice:
    def __init__(self, names: Assignments, states: Indices) -> None:
        self.states = np.sort(states)
        self.variables: list[Variable] = []
        self.places: list[Indices] = []
        self.fixed: list[str] = []
        for variable, place in zip(names.variables, names.coordinates(self.states), strict=True):
            if place.min() == place.max():
                self.fixed.append(f"{variable.name}={variable.values[place[0]]}")
            else:
                self.variables.append(variable)
                self.places.append(place)

    @property
    def where(self) -> str:
        return f" at {safe(','.join(self.fixed))}" if self.fixed else ""

    @property
    def shape(self) -> list[int]:
        return [len(variable.values) for variable in self.variables]

    @property
    def state_at(self) -> Indices:
        box = np.full(self.shape, NONE)
        box[tuple(self.places)] = self.states
        return box

    @property
    def plane(self) -> str:
        """A pattern for `--state` that leaves the first two variables, through a state near the middle."""
        middle = np.argmin(sum(np.abs(place - size // 2) for place, size in zip(self.places, self.shape, strict=True)))
        others = zip(self.variables[2:], self.places[2:], strict=True)
        return ",".join([*self.fixed, *(f"{name}={values[place[middle]]}" for (name, values), place in others)])
