"""How a key is defined. The same definitions drive the reader, its suggestions and `mdp schema`."""

from collections.abc import Mapping
from typing import Any, NamedTuple, TypeAlias

from mdpcli.wording import closest

Schema: TypeAlias = dict[str, Any]


class Key(NamedTuple):
    about: str  # One sentence, for editors and for the help of `missing-key`.
    schema: Schema
    required: bool = False
    guesses: tuple[str, ...] = ()  # What people write in its place, beyond misspellings.


Keys: TypeAlias = Mapping[str, Key]

# An editor's YAML reader retypes scalars, so names and expressions may reach it as any of these.
TEXT: Schema = {"type": ["string", "number", "boolean", "null"]}
NUMBER: Schema = {"type": ["number", "string"]}
BOOLEAN: Schema = {"type": "boolean"}


def list_of(item: Schema) -> Schema:
    return {"type": "array", "items": item}


def map_of(value: Schema) -> Schema:
    return {"type": "object", "additionalProperties": value}


def either(*choices: Schema) -> Schema:
    return {"anyOf": list(choices)}


def record(keys: Keys) -> Schema:
    """A mapping with these keys and no others."""
    schema = {
        "type": "object",
        "properties": {name: {"description": key.about, **key.schema} for name, key in keys.items()},
        "additionalProperties": False,
    }
    required = [name for name, key in keys.items() if key.required]
    return {**schema, "required": required} if required else schema


def payoff_keys(about: str, schema: Schema, plural: bool = False) -> dict[str, Key]:
    """`reward`, and `cost`, which may stand wherever it does."""
    own, other = ("s", "") if plural else ("", "s")
    return {
        f"reward{own}": Key(f"{about} Maximized.", schema, guesses=(f"reward{other}", "r", f"payoff{own}")),
        f"cost{own}": Key(f"{about} Minimized.", schema, guesses=(f"cost{other}", "c")),
    }


DISTRIBUTION = either(TEXT, map_of(NUMBER))


def meaning(name: str, keys: Keys) -> str | None:
    """The key that someone who wrote `name` had in mind."""
    meant = {guess: key for key, definition in keys.items() for guess in definition.guesses} | {k: k for k in keys}
    folded = name.lower().replace("-", "_").replace(" ", "_")
    if folded in meant:
        return meant[folded]
    match = closest(folded, keys) or closest(folded, meant, cutoff=0.85)
    return meant[match] if match else None
