"""The `variables` form: states from ranges, and actions and stages from expressions.

`form` and `blocks` read the spec. `tables` works each block out over just the variables that it uses, `layout`
spreads the actions over all states, and `building` puts the model together.
"""

from mdpcli.spec.variables.form import read
from mdpcli.spec.variables.keys import KEYS, RULE_KEYS
from mdpcli.spec.variables.rules import read_rules

__all__ = ["KEYS", "RULE_KEYS", "read", "read_rules"]
