"""From a `Program` to its model.

`planning` cuts the step into tasks, and `tables` works each out into a factor. `legs` chains the factors from the
`ground` of states back to it, `faults` shows what play can get wrong, and `building` puts the model together.
"""
