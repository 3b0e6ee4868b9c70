"""Random text wherever a formula or a key may stand: a model or diagnostics, and nothing else."""

import json
import os
import random
import re

from mdpcli.api.loading import load_text
from mdpcli.diagnostics import SpecError

ATOMS = re.split(" ", "x x g p t a n d i j k xs top jumps sky dry step none in for 0 1 2 3 -1 0.5 1e9 1e308 [] 'wet'")
FORMS = [
    *(f"@ {sign} @" for sign in ("+", "-", "*", "/", "//", "%", "**", "and", "or", "<", "==", "in", "not in")),
    *(f"{name}(@)" for name in ("sum", "any", "all", "min", "max", "len", "round", "range", "floor", "exp", "sqrt")),
    *("@[@]", "@[@]", "@[@]", "@[@][@]", "@[@:@]", "@[:@]", "@[::@]", "(@)", "[@]", "[@, @]", "[@, @, @]"),
    *("-@", "not @", "abs(@)", "poisson(@)", "range(@, @, @)", "min(@, @)", "clamp(@, @, @)", "@ < @ <= @"),
    *("@ if @ else @", "[@ for j in @]", "sum(@ for k in @ if @)", "[@ for j in @ for k in @ if @]"),
]
PIECES = [*"()[]{},:.<=*%'\" _é", "for", " in ", "if", "..", "9" * 30, "lambda", "[i < 2]"]
# Each place with what stands there unless it is the one that is tried.
PLACES = {
    "PARAM": ["1", "@"],
    "KEY": ["q", "q[i < @]", "q[i < @][j < @]", "@"],
    "VARIABLE": ["y", "y[i < @]", "@"],
    "RANGE": ["0..0", "@..@", "@"],
    "TOP": ["a", "@"],
    "CHOICE": ["0..1", "0..@", "@"],
    "WHEN": ["1", "@"],
    "DRAW": [
        "bernoulli(0.5)",
        "categorical(@)",
        "multinomial(@, @)",
        "multinomial(n, @)",
        "rounded(normal(@, 1))",
        "@",
    ],
    "NAME": ["u", "u[i < @]", "u[i < 2][j < @]", "@"],
    "LET": ["1", "@"],
    "REWARD": ["0", "@", "u + @"],
    "TARGET": ["x[i]", "x[@]", "g[@][@]", "g[@]", "g[i][@]", "none[@]", "@"],
    "NEXT": ["0", "@"],
    "LATER": ["0", "@"],
    "START": ["0", "@", "uniform(@, @)", "multinomial(@, @)", "poisson(@)", "categorical(@)"],
    "RULE": ["go(n=0)", "go(n=@)", "go(@=@)", "@"],
}
SPEC = {
    "horizon": 2,
    "params": {"p": [0.5, 0.5], "t": [[1, 0], [0, 1]], "jumps": {"1": 0, "4": 1}, "KEY": "PARAM"},
    "variables": {"x[i < 2]": "0..1", "g[i < 1][j < 2]": "0..0", "none[i < 0]": "0..1", "a": "0..1"}
    | {"sky": ["dry", "wet"], "VARIABLE": "RANGE"},
    "let": {"top": "TOP"},
    "start": {"x": "START", "g": 0, "a": 0, "sky": "dry", "y": 0},
    "actions": {
        "go": {
            "choose": {"n": "CHOICE"},
            "when": "WHEN",
            "random": {"d": "DRAW"},
            "let": {"xs": "[a, n]", "NAME": "LET"},
            "reward": "REWARD",
            "next": {"x[a]": 1, "TARGET": "NEXT"},
        }
    },
    "then": [{"reward": "LATER"}],
    "policy": [{"do": "RULE"}],
}


def filled(rng, form, depth):
    def part(_):
        return filled(rng, rng.choice(FORMS), depth - 1) if rng.random() < depth / 4 else rng.choice(ATOMS)

    text = re.sub("@", part, form)
    if rng.random() < 0.03:
        at = rng.randrange(len(text))
        text = text[:at] + rng.choice(PIECES) + text[at + rng.randrange(2) :]
    return text


def fuzzed(seed):
    rng = random.Random(seed)
    tried = rng.sample(list(PLACES), rng.choice([1, 1, 2]))
    texts = {place: filled(rng, rng.choice(own[1:]), 3) if place in tried else own[0] for place, own in PLACES.items()}
    return re.sub(r'"([A-Z]+)"', lambda place: json.dumps(texts[place[1]]), json.dumps(SPEC, indent=1))


def is_accepted(text):
    try:
        load_text(text)
    except SpecError as refusal:
        problems = refusal.diagnostics
    else:
        return True
    assert problems, text
    assert all(problem.span for problem in problems), text
    return False


def test_any_text_gives_a_model_or_located_diagnostics():
    count = int(os.environ.get("FUZZ_EXAMPLES", 400))
    assert count / 50 < sum(is_accepted(fuzzed(seed)) for seed in range(count)) < count / 2
