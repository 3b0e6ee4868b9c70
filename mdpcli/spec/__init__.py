"""From the text of a spec to a model, with every problem shown at its line.

`tree` turns YAML or JSON into located nodes, and `reading` gives them types. `loader` hands them to one of the
five forms and reads the keys that all forms share.
"""
