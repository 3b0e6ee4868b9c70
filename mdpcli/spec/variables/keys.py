"""The keys of the `variables` form."""

from mdpcli.spec import common
from mdpcli.spec.keys import DISTRIBUTION, TEXT, Key, either, list_of, map_of, payoff_keys, record

_VALUES = either({"type": "string"}, list_of(TEXT))

STAGE_KEYS = {
    "random": Key(
        "Independent draws, such as `d: poisson(3)`.",
        map_of(DISTRIBUTION),
        guesses=("draw", "draws", "sample", "noise"),
    ),
    "let": Key("Names for expressions, read from top to bottom.", map_of(TEXT), guesses=("define", "with", "where")),
    **payoff_keys("What this block pays, as an expression.", TEXT),
    "next": Key(
        "The variables that change, each with an expression for its new value.",
        map_of(TEXT),
        guesses=("update", "effect", "effects", "set", "transition", "next_state"),
    ),
}
ACTION_KEYS = {
    "choose": Key(
        "The action's parameters, each with a range or a list: one action for each value.",
        map_of(_VALUES),
        guesses=("params", "parameters", "args", "for", "choice"),
    ),
    "when": Key("The action is available where this holds.", TEXT, guesses=("if", "guard", "condition", "requires")),
    **STAGE_KEYS,
}
FINAL_KEYS = payoff_keys("An expression for what is paid at the horizon.", TEXT)
RULE_KEYS = {
    "when": Key("The rule applies where this holds. Default: everywhere.", TEXT, guesses=("if", "condition")),
    "do": Key("An action, such as `move(n=a - b)`.", DISTRIBUTION, required=True, guesses=("action", "then", "else")),
}
KEYS = {
    "variables": Key(
        "Each variable with its range, such as `0..20`, or its list of names.",
        map_of(_VALUES),
        guesses=("states", "state", "vars"),
    ),
    "where": Key("Only the combinations for which this holds are states.", TEXT, guesses=("constraint", "constraints")),
    "actions": Key("Each action with what it does.", map_of(either(record(ACTION_KEYS), {"type": "null"}))),
    "then": Key("Stages that follow any action, in order.", list_of(record(STAGE_KEYS)), guesses=("stages", "after")),
    "terminal": common.KEYS["terminal"]._replace(about="The states for which this holds end an episode.", schema=TEXT),
    "start": common.KEYS["start"]._replace(about="A value for each variable.", schema=either(TEXT, map_of(TEXT))),
    "final": common.KEYS["final"]._replace(schema=record(FINAL_KEYS)),
}
