"""Finds the formulas and keys that YAML took apart because they have no quotes."""

import ast
import re
import warnings

from mdpcli.spec.tree.located import Fault

LONGEST = 4_000  # Characters.
COMPREHENSION = re.compile(r"\sfor\s+\w+\s+in\b")
_SENTENCE = re.compile(r"\[\s*([^\W\d]\w*) for (?!\1 )\w+ in \w+\s*\]")  # As in [wait for bus in rain], a name.
_START = re.compile(r"(?:^|:\s|-\s|[{\[,])\s*(?=[\w(\[]|-\S)")
_TOKEN = re.compile(r""""[^"]*"|'[^']*'|[(\[{}\]),]|:(?=\s|$)|\s#|$""")


def unquoted(source: str, at: int) -> Fault | None:
    """The formula or key in which a parser gave up, if quotes would mend it."""
    offset = source.rfind("\n", 0, at) + 1
    line = source[offset : offset + LONGEST].partition("\n")[0]
    for start in (match.end() for match in _START.finditer(line, 0, at - offset + 1)):
        end = _end(line, start)
        text = line[start:end].rstrip()
        tree = _parsed(text) if start <= at - offset <= end and "[" in text else None
        if tree is None or isinstance(tree, ast.List) or re.search(r"\]\s+\[|\]\[[^(\]]*,", text):
            continue  # The last are lists that lack a comma.
        if line[end : end + 1] == ":":
            is_key = not line[:start].rstrip().endswith(":") and re.match(r"\w+ *\[", text)
            return _fault("inside { }, YAML needs quotes around a key with [", text, offset + start) if is_key else None
        return _fault(_why(text), text, offset + start)
    return None


def misread(source: str, start: int, end: int) -> Fault | None:
    """The same for a list or a mapping that the parser took, but that is one formula."""
    text = source[start:end]
    if len(text) > LONGEST or _SENTENCE.fullmatch(text):
        return None
    tree = _parsed(f"({text})")
    is_formula = isinstance(tree, ast.ListComp) if text[0] == "[" else tree is not None
    return _fault(_why(text), text, start) if is_formula else None


def _why(formula: str) -> str:
    if formula.startswith("["):
        return "YAML takes a formula that starts with [ for a list"
    if ": " in formula:
        return "YAML takes the colon in this formula for the end of a key"
    return "inside { } or [ ], YAML takes the [ in this formula for the start of a list"


def _fault(message: str, text: str, start: int) -> Fault:
    meant = " ".join(text.split()).replace('"', "'")
    return Fault("syntax", message, start, start + len(text), f'put it in quotes: "{meant}"')


def _end(line: str, start: int) -> int:
    """Of what starts there, if YAML were to respect brackets."""
    depth = 0
    for token in _TOKEN.finditer(line, start):
        if depth == 0 and token[0][:1] not in ("(", "[", "{", '"', "'"):
            return token.start()
        depth += (token[0] in ("(", "[", "{")) - (token[0] in (")", "]", "}"))
    return len(line)


def _parsed(text: str) -> ast.expr | None:
    """As Python, in which a spec's ranges and the name `lambda` do not exist."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(re.sub(r"\blambda\b", "x", text.replace("..", "+")), mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None
