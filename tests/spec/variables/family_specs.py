"""Random specs with families, lists and lets in any order. Features add to what they may hold."""

import random

PARAMS = {
    "size": 2,
    "pay": [0.5, 2, -3],
    "jumps": {"-1": 2, "1": 0, "2": 5, "7": 1},
    "near": [[0, 1, 1], [1, 0, 0], [2, 0, 1]],
    "weight[k < 3]": "k + size",
    "share": "[w / sum(weight) for w in weight]",
}
SHAPES = [
    {"x[i < size]": "0..2", "a": "0..1"},
    {"x[i < size + 1]": "0..1", "none[i < size - 2]": "0..3"},
    {"x[i < size]": "-i..1", "sky": ["dry", "wet"]},
    {"g[r < 2][c < size]": "0..1"},
    {"a": "-1..1", "x[i < 1]": "0..2", "sky": ["dry", "wet"]},
]


class Names:
    """What a formula may use: texts that give whole numbers, and texts that give lists of them."""

    def __init__(self, rng, numbers=(), lists=()):
        self.rng, self.numbers, self.lists = rng, list(numbers), list(lists)

    def plus(self, *numbers, lists=()):
        return Names(self.rng, [*self.numbers, *numbers, *numbers], [*self.lists, *lists])

    def whole(self, depth=2):
        rng = self.rng
        if depth == 0:
            return rng.choice([*self.numbers, *self.numbers, "0", "1", "size"])
        v = f"v{depth}"

        def n():
            return self.whole(rng.randrange(depth))

        def items():
            return self.items(rng.randrange(depth))

        def body():
            return self.plus(v).whole(depth - 1)

        def element(of):
            return f"{of}[{n()} % len({of})]"

        def guarded(of, index):
            return f"({of}[{index}] if 0 <= {index} < len({of}) else {n()})"

        return rng.choice(
            [
                lambda: f"({n()} {rng.choice(['+', '-', '*', 'and', 'or', '<', '==', '>='])} {n()})",
                lambda: f"({n()} if {n()} else {n()})",
                lambda: f"{rng.choice(['sum', 'min', 'max', 'any', 'all', 'len'])}({items()})",
                lambda: f"sum({items()}[{rng.choice(['1:', ':1', ':size', '1:9', 'size:'])}])",
                lambda: f"{rng.choice(['sum', 'any', 'all'])}({body()} for {v} in {items()} if {body()})",
                lambda: f"sum({body()} * near[u][{v}] for u in range(1, 3) for {v} in range(u) if u + {v} != 2)",
                lambda: f"({n()} {rng.choice(['in', 'not in'])} {rng.choice([items(), 'jumps', '[0, 2, 3]'])})",
                lambda: element(items()),
                lambda: element(rng.choice(self.lists)),
                lambda: guarded(rng.choice(self.lists), n()),
                lambda: "(jumps[{0}] if {0} in jumps else 1)".format(n()),
                lambda: f"near[{n()} % 3][{n()} % 3]",
                lambda: f"round({n()} * pay[{n()} % 3] - 1)",
            ]
        )()

    def items(self, depth=1):
        rng = self.rng
        if depth == 0:
            return rng.choice(self.lists)
        a, b, v = self.whole(depth - 1), self.whole(depth - 1), f"w{depth}"
        return rng.choice(
            [
                f"[{a}, {b}, 2]",
                f"[{self.plus(v).whole(depth - 1)} for {v} in {rng.choice([*self.lists, 'range(size)'])}]",
                f"([{a}, 1] if {b} else [0, {a}])",
                f"near[{a} % 3]",
            ]
        )


def _draw(rng, names):
    n = names.whole(1)
    return rng.choice(
        [
            f"bernoulli(1 / (abs({n}) + 2))",
            f"binomial(abs({n}) % 3, 0.25)",
            f"categorical([0.25, 0.75] if {n} else [1, 0])",
            f"hypergeometric(1, 2, abs({n}) % 3)",
            {"1": "share[0]", "-1": "1 - share[0]"},
        ]
    )


def _next(rng, variables, names):
    def bit(*indices):
        return f"{names.plus(*indices).whole()} % 2"

    def pick(family):
        return (
            f"{names.whole(1)} % len({family})" if family == "g" or rng.random() < 0.95 else rng.choice(names.numbers)
        )

    entries = {}
    for key in variables:
        match key.partition("[")[0]:
            case "x":
                entries |= {"x[i]": bit("i"), f"x[{pick('x')}]": bit(), "x[0]": bit(), f"x[({pick('x')})]": bit()}
                entries["x"] = rng.choice([bit(), f"[{bit('old')} for old in x]"])
            case "g":
                burning = (
                    "any(g[r + p][c + q] for p in [-1, 0, 1] for q in [-1, 0, 1] if 0 <= r + p < 2 and 0 <= c + q < 2)"
                )
                entries |= {"g[r][c]": rng.choice([bit("r", "c"), f"{burning} * ({bit()})"]), "g[1]": "g[0]"}
                entries |= {
                    f"g[{pick('g')}][{pick('g')}]": bit(),
                    f"g[r][{pick('g')}]": bit("r"),
                    f"g[{pick('g')}]": bit(),
                }
            case "a":
                entries["a"] = bit() if rng.random() < 0.9 else "a + 1"
            case "sky":
                entries["sky"] = rng.choice([f"[dry, wet][{bit()}]", f"wet if {bit()} else sky"])
            case "none":
                entries["none[i]"] = "none[i + 1]"
    return dict(rng.sample(list(entries.items()), rng.randint(0, min(3, len(entries)))))


def _block(rng, variables, names, features, mark, is_action):
    """With the names that it defines, which end in `mark`."""
    block, lets, drawn = {}, {}, {}
    if is_action:
        lets[f"room{mark}"] = f"abs({names.whole(1)}) % 2"
        block["choose"] = rng.choice([{"n": f"0..room{mark}"}, {"m[j < 2]": "0..1 - j", "n": "m[0]..1"}, {"n": "1..1"}])
        names = names.plus("n", lists=["m"] * ("m[j < 2]" in block["choose"]))
    names = names.plus(*["step"] * ("step" in features))
    if is_action and mark:
        block["when"] = f"{names.whole(1)} or not n"
    before = names
    for name in rng.sample(["d", "e[j < 2]", "got"], rng.choice([0, 1, 1, 2])):
        sight = names if "dependent" in features else before
        if name == "got" and "dependent" in features:
            chances = rng.choice(["share", "[1, 0, 0]", f"[0.5, 0.5] if {sight.whole(1)} else [0, 1]"])
            drawn[f"got{mark}"] = f"multinomial(abs({sight.whole(1)}) % 3, {chances})"
            names = names.plus(lists=[f"got{mark}"])
        elif name.startswith("e"):
            drawn[f"e{mark}[j < 2]"] = f"bernoulli(0.5 if {sight.plus('j').whole(1)} else j)"
            names = names.plus(lists=[f"e{mark}"])
        else:
            drawn[f"{name}{mark}"] = _draw(rng, sight)
            lets[f"{name}_twice{mark}"] = f"2 * {name}{mark}"
            names = names.plus(f"{name}{mark}", f"{name}_twice{mark}")
    own = f"chain{mark}"
    lets[f"{own}[j < 3]"] = f"{names.plus('j').whole(1)} + ({own}[j + 1] if j < 2 else 0)"
    lets[f"pair{mark}"] = f"[{names.whole(1)}, {own}[0]]"
    names = names.plus(lists=[own, f"pair{mark}"])
    block["random"], block["let"] = (dict(rng.sample(list(part.items()), len(part))) for part in (drawn, lets))
    block["reward"], block["next"] = f"pay[0] * {names.whole()}", _next(rng, variables, names)
    return block, names


def family_spec(seed, features=()):
    """The features are dependent (draws), inherited (names in stages), reachable and step."""
    rng = random.Random(seed)
    variables = rng.choice(SHAPES)
    lists = ["g[0]", "g[1]", "g[g[0][1]]"] if len(variables) == 1 else ["x"]
    others = {"a": ["a"], "sky": ["(sky == wet)", "(sky in [dry])"], "none[i < size - 2]": ["sum(none)"]}
    top = Names(rng, [f"{lists[0]}[0]", *(text for key in variables for text in others.get(key, []))], lists)
    spec = {"horizon": 3} if "step" in features else {"gamma": 0.9}
    spec |= {"params": PARAMS, "variables": variables}
    spec["let"] = {"more[j < 2]": f"total + {top.plus('j').whole(1)}", "total": top.whole()}
    top = top.plus("total", lists=["more"])
    go, names = _block(rng, variables, top, features, "", is_action=True)
    spec["actions"] = {"go": go}
    if rng.random() < 0.4:  # Then the two have only n in common.
        spec["actions"]["try"], _ = _block(rng, variables, top, features, "_", is_action=True)
        names = top.plus("n")
    spec["then"] = []
    for number in range(rng.choice([0, 1, 1, 2] if "inherited" in features else [0, 0, 1])):
        stage, names = _block(
            rng, variables, names if "inherited" in features else top, features, number, is_action=False
        )
        spec["then"].append(stage)
    if rng.random() < 0.3:
        spec["terminal"] = f"{top.whole(1)} == 1"
    if rng.random() < 0.15:
        spec["where"] = f"{top.whole(1)} != 2"
    if "reachable" in features or rng.random() < 0.3:
        starts = {"sky": ["wet"], "g": [0, [[0, 1], 1], "bernoulli(0.25)"]}
        spec["start"] = {
            (name := key.partition("[")[0]): rng.choice(starts.get(name, [0, 1, "uniform(0, 1)"])) for key in variables
        }
    return spec | {"reachable": True} if "reachable" in features else spec
