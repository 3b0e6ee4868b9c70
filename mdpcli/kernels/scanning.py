"""Takes the lines of a DRN file apart."""

from mdpcli.kernels.jit import kernel
from mdpcli.model.arrays import NONE, Indices

STATE, ACTION, BRANCH, BLANK, UNREADABLE = range(5)

NEWLINE, SPACE, TAB, COLON, SLASH, ZERO, NINE, SMALL_A, SMALL_Z = b"\n \t:/09az"
STATE_WORD, ACTION_WORD = int.from_bytes(b"state"), int.from_bytes(b"action")


@kernel
def skip_spaces(text: Indices, at: int) -> int:
    while text[at] == SPACE or text[at] == TAB:
        at += 1
    return at


@kernel
def scan_drn(text: Indices, kind: Indices, number: Indices, width: Indices, rests: Indices, ends: Indices) -> None:
    """Find each line's kind, width and leading state number. `text` is bytes, and ends with a newline.

    What remains of a line is copied to `rests`, at the end that `ends` keeps for its kind.
    """
    at = 0
    for line in range(len(kind)):
        start = at
        at = skip_spaces(text, at)
        word = 0
        while SMALL_A <= text[at] <= SMALL_Z and word < 1 << 48:
            word = word << 8 | text[at]
            at += 1
        found, value = UNREADABLE, 0
        if word == ACTION_WORD and text[at] <= SPACE:
            found = ACTION
        elif word == 0 and (text[at] == NEWLINE or text[at] == text[at + 1] == SLASH):
            found = BLANK
        elif word == 0 or word == STATE_WORD:
            at = digits = skip_spaces(text, at)
            while ZERO <= text[at] <= NINE:
                value = min(value * 10 + (text[at] - ZERO), NONE)
                at += 1
            if at > digits and word:
                found = STATE
            elif at > digits and text[skip_spaces(text, at)] == COLON:
                found, at = BRANCH, skip_spaces(text, at) + 1
        at = rest = skip_spaces(text, at)
        while text[at] != NEWLINE:
            at += 1
        kind[line], number[line], width[line] = found, value, at - start
        at += 1
        if found < BLANK:
            for offset in range(at - rest):
                rests[ends[found] + offset] = text[rest + offset]
            ends[found] += at - rest
