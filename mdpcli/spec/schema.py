"""The JSON Schema of the spec format, from the same definitions of keys that the readers use."""

from mdpcli.spec import common
from mdpcli.spec.keys import Schema, record
from mdpcli.spec.loader import FORMS, form_module
from mdpcli.spec.variables.rules import RULE_KEYS


def json_schema() -> Schema:
    """Draft 7, which editors know best."""
    shared = record(common.KEYS)["properties"]
    forms = []
    for form in FORMS:
        keys = {name: key for name, key in form_module(form).KEYS.items() if name == form or name not in FORMS}
        own = record(keys)
        own["properties"] = {**{name: {"$ref": f"#/definitions/{name}"} for name in shared}, **own["properties"]}
        forms.append({"title": form, **own, "required": sorted({form, *own.get("required", ())})})
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "mdp spec",
        "description": "A finite Markov decision process, and the question that is asked of it.",
        "type": "object",
        "oneOf": forms,
        "definitions": {**shared, "rule": record(RULE_KEYS)},
    }
