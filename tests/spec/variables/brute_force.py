"""A second reading of `variables` specs: state by state, with Python's own operators on Fractions."""

import ast
import itertools
import math
import re
from collections import defaultdict
from collections.abc import Sequence
from fractions import Fraction
from functools import cache


class Invalid(Exception):
    pass


class Undrawn(Exception):
    """With the name of a draw that has to be made first."""


def rational(function):
    return lambda *arguments: Fraction(function(*arguments))


def at(items, index):
    if isinstance(items, dict):
        if index not in items:
            raise Invalid
        return items[index]
    if index != int(index) or not 0 <= index < len(items):
        raise Invalid
    return items[int(index)]


def cut(items, low, high):
    if min(low, high) < 0:
        raise Invalid
    return [items[position] for position in range(int(low), min(int(high), len(items)))]


def multinomial(n, chances):
    splits = (counts for counts in itertools.product(range(int(n) + 1), repeat=len(chances)) if sum(counts) == n)
    return {
        tuple(map(Fraction, counts)): math.factorial(int(n))
        * math.prod(Fraction(p) ** k / math.factorial(k) for p, k in zip(chances, counts, strict=True))
        for counts in splits
    }


def hypergeometric(good, bad, n):
    good, bad, n = int(good), int(bad), int(n)
    return {k: Fraction(math.comb(good, k) * math.comb(bad, n - k), math.comb(good + bad, n)) for k in range(n + 1)}


FUNCTIONS = {
    "F": Fraction,
    "at": at,
    "cut": cut,
    "floor": rational(math.floor),
    "ceil": rational(math.ceil),
    "round": lambda x: Fraction(math.floor(abs(x) + Fraction(1, 2)) * (1 if x >= 0 else -1)),
    "clamp": lambda x, low, high: min(max(x, low), high),
    "range": lambda *ends: list(map(Fraction, range(*map(int, ends)))),
    **{function.__name__: rational(function) for function in (abs, min, max, sum, len)},
    "any": lambda items: Fraction(any(items)),
    "all": lambda items: Fraction(all(items)),
    "bernoulli": lambda p: {0: 1 - p, 1: p},
    "binomial": lambda n, p: {k: math.comb(int(n), k) * p**k * (1 - p) ** int(n - k) for k in range(int(n) + 1)},
    "uniform": lambda low, high: dict.fromkeys(range(int(low), int(high) + 1), Fraction(1) / (high - low + 1)),
    "categorical": lambda chances: dict(enumerate(chances)),
    "multinomial": multinomial,
    "hypergeometric": hypergeometric,
}


class Strict(ast.NodeTransformer):
    """Numbers become Fractions, and indices never wrap."""

    def call(self, name, *arguments):
        return ast.Call(ast.Name(name, ast.Load()), list(arguments), [])

    def visit_Constant(self, node):
        return self.call("F", ast.Constant(str(node.value)))

    def visit_Subscript(self, node):
        items, index = self.visit(node.value), self.visit(node.slice)
        if isinstance(index, ast.Slice):
            return self.call("cut", items, index.lower or ast.Constant(0), index.upper or ast.Constant(10**9))
        return self.call("at", items, index)


@cache
def compiled(text):
    return compile(ast.fix_missing_locations(Strict().visit(ast.parse(text.strip(), mode="eval"))), "", "eval")


class Names(dict):
    """Finds a name when Python asks for it."""

    def __init__(self, find, **indices):
        super().__init__(indices)
        self.find = find

    def __missing__(self, name):
        return FUNCTIONS[name] if name in FUNCTIONS else self.find(name)


def value(text, find, **indices):
    return eval(compiled(str(text)), Names(find, **indices))


class Lazy(Sequence):
    def __init__(self, length, element):
        self.length, self.element = length, element

    def __len__(self):
        return self.length

    def __getitem__(self, position):
        return self.element(range(self.length)[position])


class Declared:
    """The keys of a mapping such as `let`, with their elements."""

    def __init__(self, given, find):
        self.shapes, self.indices, self.elements = {}, {}, {}
        for key, text in given.items():
            name, limits = key.partition("[")[0], re.findall(r"\[(\w+) < ([^]]+)\]", key)
            self.indices[name] = [index for index, _ in limits]
            self.shapes[name] = [int(value(length, find)) for _, length in limits]
            for place in itertools.product(*map(range, self.shapes[name])):
                indices = dict(zip(self.indices[name], map(Fraction, place), strict=True))
                self.elements[name + "".join(f"[{i}]" for i in place)] = text, indices

    def get(self, name, element, depth=0):
        shape = self.shapes[name.partition("[")[0]]
        return (
            element(name)
            if depth == len(shape)
            else Lazy(shape[depth], lambda i: self.get(f"{name}[{i}]", element, depth + 1))
        )


def number(found):
    return found if isinstance(found, str | tuple) else Fraction(found)


def named(assignment):
    return ",".join(f"{name}={number}" for name, number in assignment.items())


class Reading:
    def __init__(self, spec):
        self.spec, self.params = spec, {}
        for key, given in spec.get("params", {}).items():
            family, name = Declared({key: given}, self.params.__getitem__), key.partition("[")[0]
            self.params[name] = family.get(name, lambda element, own=family: self.param(*own.elements[element]))
        self.variables, self.lets = (self.declared(spec, key) for key in ("variables", "let"))
        self.ranges = {name: self.values(*own, self.params.get) for name, own in self.variables.elements.items()}
        self.box = [dict(zip(self.ranges, each, strict=True)) for each in itertools.product(*self.ranges.values())]

    def declared(self, block, key):
        return Declared(block.get(key, {}), self.params.__getitem__)

    def param(self, given, indices):
        if isinstance(given, dict):
            return {int(key): self.param(item, indices) for key, item in given.items()}
        return (
            [self.param(item, indices) for item in given]
            if isinstance(given, list)
            else value(given, self.params.get, **indices)
        )

    def values(self, given, indices, find):
        if isinstance(given, list):
            return given
        low, high = (int(value(end, find, **indices)) for end in given.split(".."))
        return list(map(Fraction, range(low, high + 1)))

    def sight(self, state, step=None):
        """Of the top level. Any other word is a named value."""

        def find(name):
            if name in self.variables.shapes:
                return self.variables.get(name, state.__getitem__)
            if name in self.lets.shapes:
                return self.lets.get(
                    name, lambda own: value(self.lets.elements[own][0], find, **self.lets.elements[own][1])
                )
            return Fraction(step) if name == "step" else self.params.get(name, name)

        return find

    def inside(self, block, known, outer):
        """The sight of a block, where `known` has what is chosen and drawn so far."""
        choose, random, let = (self.declared(block, key) for key in ("choose", "random", "let"))

        def given(name):
            if name not in known:
                raise Undrawn(name)
            return known[name]

        def find(name):
            if name in let.shapes:
                return let.get(name, lambda own: value(let.elements[own][0], find, **let.elements[own][1]))
            own = choose if name in choose.shapes else random
            return own.get(name, given) if name in own.shapes else outer(name)

        return find

    def choices(self, block, outer, known):
        elements = self.declared(block, "choose").elements
        name = next((name for name in elements if name not in known), None)
        if name is None:
            yield known
            return
        for chosen in self.values(*elements[name], self.inside(block, known, outer)):
            yield from self.choices(block, outer, {**known, name: chosen})

    def draws(self, block, outer, known):
        """(probability, known) for each way in which all the draws can fall."""
        elements, find = self.declared(block, "random").elements, self.inside(block, known, outer)
        name, law = next((name for name in elements if name not in known), None), None
        if name is None:
            yield Fraction(1), known
            return
        while law is None:
            draw, indices = elements[name]
            try:
                law = self.law(draw, find, indices)
            except Undrawn as undrawn:
                [name] = undrawn.args
        for drawn, chance in law:
            for rest, full in self.draws(block, outer, {**known, name: number(drawn)}) if chance else ():
                yield chance * rest, full

    def law(self, draw, find, indices):
        if isinstance(draw, dict):
            return [(value(key, find, **indices), value(chance, find, **indices)) for key, chance in draw.items()]
        return list(value(draw, find, **indices).items())

    def after(self, block, state, find):
        changed = dict(state)
        for key, text in reversed(block.get("next", {}).items()):  # The later one wins, so the earlier is not read.
            part, written = ast.parse(key, mode="eval").body, []
            while isinstance(part, ast.Subscript):
                part, written = part.value, [ast.unparse(part.slice), *written]
            name = part.id
            if all(isinstance(changed[element], tuple) for element in state if element.partition("[")[0] == name):
                continue
            own = list(zip(written, self.variables.indices[name], self.variables.shapes[name], strict=False))
            running = {index: size for given, index, size in own if given == index}
            for place in itertools.product(*map(range, running.values())):
                indices = dict(zip(running, map(Fraction, place), strict=True))
                target = name + "".join(f"[{at(range(size), value(given, find, **indices))}]" for given, _, size in own)
                for element in [element for element in state if (element + "[").startswith(target + "[")]:
                    if not isinstance(changed[element], tuple):
                        changed[element] = text, indices, re.findall(r"\d+", element.removeprefix(target))
        for element, entry in changed.items():
            if isinstance(entry, tuple):
                found = value(entry[0], find, **entry[1])
                for position in entry[2]:
                    found = found[int(position)] if isinstance(found, Sequence) else found
                changed[element] = number(found)
        if any(changed[name] not in values for name, values in self.ranges.items()):
            raise Invalid
        return changed

    def paths(self, blocks, state, step, chosen, earlier):
        """(probability, next assignment, reward) through these blocks. `earlier` has the sights of their own names."""
        if not blocks:
            yield Fraction(1), state, Fraction(0)
            return
        block, top = blocks[0], self.sight(state, step)

        def outer(name):
            return earlier.get(name, top)(name)

        for chance, known in self.draws(block, outer, chosen):
            find = self.inside(block, known, outer)
            own = {key.partition("[")[0]: find for part in ("choose", "random", "let") for key in block.get(part, {})}
            reward, after = Fraction(value(block.get("reward", 0), find)), self.after(block, state, find)
            for rest, end, paid in self.paths(blocks[1:], after, step, {}, earlier | own):
                yield chance * rest, end, reward + paid

    def is_state(self, state):
        return value(self.spec.get("where", 1), self.sight(state))

    def is_terminal(self, state):
        return value(self.spec.get("terminal", 0), self.sight(state))

    def row(self, state, step):
        """{action: {(next, reward): probability}}, and the next assignments."""
        top, actions, ends = self.sight(state, step), {}, []
        for action, block in () if self.is_terminal(state) else self.spec["actions"].items():
            for chosen in self.choices(block, top, {}):
                if not value(block.get("when", 1), self.inside(block, chosen, top)):
                    continue
                joint = defaultdict(Fraction)
                for chance, end, reward in self.paths([block, *self.spec.get("then", [])], state, step, chosen, {}):
                    if not self.is_state(end):
                        raise Invalid
                    joint[named(end), reward] += chance
                    ends.append(end)
                actions[f"{action}({named(chosen)})" if chosen else action] = dict(joint)
        if not actions and not self.is_terminal(state):
            raise Invalid
        return actions, ends

    def start(self):
        """{state: probability}, from a value, a list or a draw for each variable."""
        laws = []
        for element in self.ranges:
            given = self.spec["start"][element.partition("[")[0]]
            for position in re.findall(r"\[(\d+)\]", element):
                given = given[int(position)] if isinstance(given, list) else given
            found = value(given, self.sight({}))
            laws.append(found.items() if isinstance(found, dict) else [(found, 1)])
        return {
            named(dict(zip(self.ranges, (drawn for drawn, _ in each), strict=True))): math.prod(p for _, p in each)
            for each in itertools.product(*laws)
        }


def table(spec, step=0):
    """{state: {action: {(next, reward): probability}}}. Raises `Invalid` or `ZeroDivisionError` if it is wrong."""
    reading = Reading(spec)
    box = {named(state): state for state in reading.box}
    starts = [box[name] for name in reading.start()] if "start" in spec else []
    waiting = starts if spec.get("reachable") else list(filter(reading.is_state, reading.box))
    if not waiting or not all(map(reading.is_state, starts)):
        raise Invalid
    rows = {}
    while waiting:
        if (name := named(state := waiting.pop())) not in rows:
            rows[name], ends = reading.row(state, step)
            waiting += ends
    return {name: rows[name] for name in box if name in rows}


def horizon_values(spec):
    """Of each state at step 0, by backward induction without a discount."""
    tables = [table(spec, step) for step in range(spec["horizon"])]
    values = dict.fromkeys(tables[0], 0)
    for rows in reversed(tables):
        values = {
            state: max(
                (sum(p * (paid + values[end]) for (end, paid), p in joint.items()) for joint in row.values()), default=0
            )
            for state, row in rows.items()
        }
    return values


def table_of(model):
    """The same, from a model."""
    (first, target, probability), reward = model.dynamics.flat.all_outcomes
    result = {name: {} for name in model.states}
    for row, state in enumerate(model.rows.row_state):
        joint = defaultdict(int)
        for at in range(first[row], first[row + 1]):
            joint[model.states[target[at]], reward[at]] += probability[at]
        result[model.states[state]][model.action_name(row)] = dict(joint)
    return result
