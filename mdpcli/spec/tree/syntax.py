"""Says in plain words why a parser gave up, and what was probably meant."""

import re
from json import JSONDecodeError

import yaml

from mdpcli.spec.tree.located import Fault, too_deep
from mdpcli.spec.tree.quoting import unquoted


def yaml_fault(source: str, error: yaml.YAMLError) -> Fault:
    if not isinstance(error, yaml.MarkedYAMLError) or error.problem_mark is None:
        found = yaml.reader.Reader.NON_PRINTABLE.search(source)
        at = found.start() if found else 0
        return _fault(f"the control character U+{ord(source[at]):04X} is not allowed", at, "remove it")
    at, problem, context = error.problem_mark.index, error.problem or "", error.context or ""
    opened = error.context_mark.index if error.context_mark else at
    line_start = source.rfind("\n", 0, at) + 1
    before, here = source[line_start:at], source[at : at + 1]

    if "nesting depth" in problem:
        return too_deep(at)
    if source.startswith("```", at):
        return _fault("a Markdown fence is not part of the spec", at, "remove this line")
    if (space := source.find("\N{NO-BREAK SPACE}", source.rfind("\n", 0, max(line_start - 1, 0)) + 1, at + 1)) >= 0:
        return _fault("YAML does not take this no-break space for a space", space, "replace it")
    if here == "\t" and not before.strip():
        return _fault("a tab is used for indentation", at, "indent with spaces")
    if fault := unquoted(source, at):
        return fault
    if "flow" in context and source[opened : opened + 1] in ("{", "["):
        closing = "}" if source[opened] == "{" else "]"
        if here == "[" and before[-1:].isalnum():
            return _fault("YAML takes this [ for the start of a list", at, "put the whole expression in quotes")
        if here in ("}", "]"):
            return _fault(f"this {here} closes a {source[opened]}", at, f"write {closing}")
        if opened < line_start:
            help = f"add {closing}, or a comma if it goes on in the next line"
            return _fault(f"this {source[opened]} is never closed", opened, help)
        return _fault(f"a comma or {closing} is missing before this", at, "separate entries with commas")
    if "quoted scalar" in context and ("end of stream" in problem or "document" in problem):
        return _fault("this quote is never closed", opened, f"add {source[opened]}")
    if equals := re.search(r"(?m)^ *\w+ *(=)[^:\n]*$", source[max(line_start - 200, 0) : at + 1]):
        return _fault("a key is followed by =", max(line_start - 200, 0) + equals.start(1), "write `key: value`")
    if "simple key" in context:
        return _fault("this line has no `key: value`", opened, "put a colon and a space after the key")
    if "mapping values are not allowed" in problem:
        if ": " in before:
            help = "put the inner mapping in { } or on lines of its own, and quote text that has a colon"
            return _fault("a second colon on one line", at, help)
        help = "check its indentation, and that the line above has a colon and a space after its key"
        return _fault("this key cannot follow the line above", at - len(before.lstrip()), help)
    if "block" in context and not before.strip() and "did not find expected" in problem:
        return _fault("this line does not line up with those above", at, "indent entries of one level alike")
    if here in ("}", "]") and "block" in context:
        return _fault(f"this {here} closes nothing", at, "remove it, or add the bracket that opens")
    if "cannot start any token" in problem or "block scalar" in context or "alias" in context:
        start = opened if "cannot start" not in problem else at
        return _fault(f"text cannot start with {source[start]} in YAML", start, "put it in quotes")
    return _fault(f"not valid YAML: {problem} {context}".strip(), at)


def json_fault(error: JSONDecodeError) -> Fault:
    # Python 3.13 points at a trailing comma, and earlier versions at the bracket after it.
    comma = re.compile(r",\s*(?=[}\]])").match(error.doc, error.pos)
    at = comma.end() if comma else error.pos
    here = error.doc[at : at + 2]
    before = error.doc[:at].rstrip()
    if before.endswith(",") and here[:1] in ("}", "]"):
        return _fault("JSON allows no comma after the last entry", len(before) - 1, "remove it")
    if here == "``":
        return _fault("a Markdown fence is not part of the spec", at, "remove this line")
    if here in ("//", "/*") or here.startswith("#"):
        return _fault("JSON has no comments", at, 'remove it, or use "description"')
    if not here:
        return _fault("the JSON ends too soon", max(len(before) - 1, 0), "close every { and [")
    if re.match(r"['/.%\w]", here):
        help = 'names and expressions go in double quotes, such as "1/3"; numbers start with a digit'
        return _fault(f"not valid JSON: {error.msg.lower()}", at, help)
    return _fault(f"not valid JSON: {error.msg.lower().removesuffix(' at')}", at)


def _fault(message: str, at: int, help: str | None = None) -> Fault:
    return Fault("syntax", message, at, at + 1, help)
