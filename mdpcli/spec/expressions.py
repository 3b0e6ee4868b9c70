"""Expressions: a small subset of Python, parsed by `ast` and checked against a whitelist. Nothing is ever run."""

from __future__ import annotations

import ast
import keyword
import re
import warnings
from fractions import Fraction

from mdpcli.spec import limits
from mdpcli.wording import choices

# Each function with the fewest and the most arguments that it takes.
FUNCTIONS = {
    "min": (2, 99),
    "max": (2, 99),
    "abs": (1, 1),
    "floor": (1, 1),
    "ceil": (1, 1),
    "exp": (1, 1),
    "log": (1, 1),
    "sqrt": (1, 1),
    "clamp": (3, 3),
}
RESERVED = {"if", "else", "and", "or", "not", "True", "False"}
DECIMAL = re.compile(r"[-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE](?P<exponent>[-+]?[0-9]+))?")

_ARITHMETIC = (ast.Add, ast.Sub, ast.Mult, ast.Div, ast.FloorDiv, ast.Mod, ast.Pow)
_INSTEAD = {ast.BitXor: ("^", "**"), ast.BitAnd: ("&", "and"), ast.BitOr: ("|", "or")}
_PERCENTAGE_IN_A_SUM = re.compile(r"\b\d+%\s*[-+]|%\s*[-+]\s")  # Python would read `5% + x` as the remainder 5 % +x.
_LONE_PERCENTAGE = "% is a percentage only after a lone number; write 0.25 for 25%"
_HINTS = {
    r"\bin\b": "write `n == 1 or n == 2`, or `1 <= n <= 2`",
    r"\bis\b": "compare with == or !=",
    r"&&": "write `and`",
    r"\|\|": "write `or`",
    r"!(?!=)": "write `not`",
    r"(?<![<>=!])=(?!=)|=[<>]": "compare with ==, <= or >=",
    r"\?|\bthen\b": "write `x if condition else y`",
    r"\bif\b(?!.*\belse\b)": "an `if` needs its `else`",
    r"%\s*($|[-+*/)])": _LONE_PERCENTAGE,
    r"\b\d+ ?(?!if|else|and|or|e\d)[^\W\d]|[\d)] ?\(": "write * to multiply",
    r"[−–×·÷≤≥]": "write operators in ASCII: - * / <= >=",
}


class ExpressionError(Exception):
    """What is wrong with `text[start:end]`; `part` gives those offsets. `cause` is as for `Problems.report`."""

    def __init__(
        self, code: str, message: str, part: ast.expr | None = None, help: str | None = None, cause: str | None = None
    ) -> None:
        super().__init__(message)
        self.code, self.message, self.help, self.cause = code, message, help, cause
        self.offsets = offsets(part) if part else None


def offsets(part: ast.expr) -> tuple[int, int]:
    """Where a part of a parsed expression starts and ends in its text."""
    return part.col_offset, part.end_col_offset or part.col_offset


def decimal(text: str) -> Fraction | None:
    """The exact value of a lone decimal such as `-1.5e3`; None if the text is something else."""
    match = DECIMAL.fullmatch(text)
    if not match:
        return None
    if len(text) > limits.EXPRESSION_LENGTH or abs(int(match["exponent"] or 0)) > 1000:
        raise ExpressionError("bad-number", f"{text[:40]} is beyond the range of double precision")
    return Fraction(text)


def parse(text: str, functions: dict[str, tuple[int, int]] = FUNCTIONS) -> ast.expr:
    """A tree of Constant (each a Fraction), Name, UnaryOp, BinOp, BoolOp, Compare, IfExp, Subscript and Call.

    A lone `25%` is a Constant, and so are `true` and `false`. Calls have keywords only if the function is not in
    `FUNCTIONS`, as in the action `move(n=1)`.
    """
    if len(text) > limits.EXPRESSION_LENGTH:
        raise ExpressionError("too-large", f"an expression is longer than {limits.EXPRESSION_LENGTH:,} characters")
    lone = text.strip()
    number = decimal(lone.removesuffix("%").rstrip())
    if number is not None:
        value = number / 100 if lone.endswith("%") else number
        return ast.Constant(value, col_offset=0, end_col_offset=len(text))  # type: ignore[arg-type]
    if _PERCENTAGE_IN_A_SUM.search(text):
        raise ExpressionError("bad-expression", f"cannot read {lone} as an expression", help=_LONE_PERCENTAGE)
    indent = len(text) - len(text.lstrip())
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(_plain(text[indent:]), mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        help = next((hint for pattern, hint in _HINTS.items() if re.search(pattern, text)), None)
        if text.count("(") != text.count(")"):
            help = "its parentheses do not match"
        raise ExpressionError(
            "bad-expression", f"cannot read {lone or 'nothing'} as an expression", help=help
        ) from None
    for part in ast.walk(tree):
        if isinstance(part, ast.expr):
            part.col_offset, part.end_col_offset = (offset + indent for offset in offsets(part))
    return _checked(tree, text, functions, depth=0)


def _plain(text: str) -> str:
    """One line of ASCII with the same offsets. Names such as `lambda` and `μ` are masked, and restored later."""

    def masked(word: re.Match[str]) -> str:
        is_plain = word[0].isascii() and (word[0] in RESERVED or not keyword.iskeyword(word[0]))
        return word[0] if is_plain else "_" * len(word[0])

    return re.sub(r"[^ -~]|#", "?", re.sub(r"\s", " ", re.sub(r"[^\W\d]\w*", masked, text)))


def _checked(part: ast.expr, text: str, functions: dict[str, tuple[int, int]], depth: int) -> ast.expr:
    if depth > limits.EXPRESSION_DEPTH:
        raise ExpressionError("too-large", f"an expression is more than {limits.EXPRESSION_DEPTH} operations deep")
    written = text[slice(*offsets(part))]

    def check(inner: ast.expr) -> ast.expr:
        return _checked(inner, text, functions, depth + 1)

    match part:
        case ast.Name() | ast.Constant() if written.lower() in ("true", "false"):
            return ast.copy_location(ast.Constant(Fraction(written.lower() == "true")), part)  # type: ignore[arg-type]
        case ast.Constant() if (number := decimal(written)) is not None:
            part.value = number  # type: ignore[assignment]
        case ast.Constant(value=str(name)) if name:
            # A variable's named value may be quoted.
            return ast.copy_location(ast.Name(written.strip("'\"")), part)
        case ast.Name():
            part.id = written
        case ast.UnaryOp(op=ast.USub() | ast.UAdd() | ast.Not()):
            part.operand = check(part.operand)
        case ast.BinOp() if type(part.op) in _INSTEAD:
            wrong, right = _INSTEAD[type(part.op)]
            raise ExpressionError("bad-expression", f"{wrong} is not an operator here", part, f"write {right}")
        case ast.BinOp() if isinstance(part.op, _ARITHMETIC):
            part.left, part.right = check(part.left), check(part.right)
        case ast.BoolOp():
            part.values = list(map(check, part.values))
        case ast.Compare():
            part.left, part.comparators = check(part.left), list(map(check, part.comparators))
        case ast.IfExp():
            part.test, part.body, part.orelse = check(part.test), check(part.body), check(part.orelse)
        case ast.Subscript(slice=ast.Tuple()):
            raise ExpressionError("bad-expression", "a list takes one index at a time", part, "write x[i][j]")
        case ast.Subscript(value=ast.Name() | ast.Subscript()):
            part.value, part.slice = check(part.value), check(part.slice)
        case ast.Call(func=ast.Name() as function):
            function.id = text[slice(*offsets(function))]
            _check_call(part, function, functions)
            part.args = list(map(check, part.args))
            for argument in part.keywords:
                argument.arg = re.findall(r"\w+", text[: argument.value.col_offset])[-1]
                argument.value = check(argument.value)
        case _:
            help = "an expression has numbers, names, operators and the functions " + ", ".join(FUNCTIONS)
            if isinstance(part, ast.Tuple):
                help = "a decimal takes a point, and thousands take no separator"
            raise ExpressionError("bad-expression", f"{written} is not allowed in an expression", part, help)
    return part


def _check_call(call: ast.Call, function: ast.Name, functions: dict[str, tuple[int, int]]) -> None:
    name = function.id
    if name not in functions:
        raise ExpressionError("bad-expression", f"there is no function {name}", function, choices(name, functions))
    fewest, most = functions[name]
    if (call.keywords and name in FUNCTIONS) or any(argument.arg is None for argument in call.keywords):
        raise ExpressionError("bad-expression", f"{name} takes its arguments by position", call)
    if not fewest <= len(call.args) <= most:
        count = f"{fewest} argument{'s' * (fewest != 1)}" + (" or more" if most > fewest else "")
        raise ExpressionError("bad-expression", f"{name} takes {count}, not {len(call.args)}", call)
