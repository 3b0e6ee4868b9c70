"""The `variables` form: states from ranges, and actions and stages from expressions.

`variables_form` and `blocks` read the spec into a `Program`. `tabulation` works each block out over just the
variables that it uses, `layout` spreads the actions over all states, and `construction` puts the model together.
"""

from mdpcli.spec.variables.rules import RULE_KEYS, read_rules
from mdpcli.spec.variables.variables_form import KEYS, read

__all__ = ["KEYS", "RULE_KEYS", "read", "read_rules"]
