"""The `variables` form: states from ranges, and actions and stages from expressions.

`variables_form` and `blocks` read the spec into a `Program`. `tabulation` works each block out over just the
variables that it uses, `layout` spreads the actions over all states, and `construction` puts the model together.
"""
