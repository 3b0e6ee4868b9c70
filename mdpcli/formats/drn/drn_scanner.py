"""Takes the lines of a DRN file apart."""

from mdpcli.linalg.arrays import NONE, Indices
from mdpcli.runtime.jit import kernel

STATE, ACTION, BRANCH, BLANK, UNREADABLE = range(5)
REWARDS = 3  # Added to STATE or ACTION, it gives the pile for their lists of rewards.
PILES = 5

NEWLINE, SPACE, TAB, COLON, SLASH, ZERO, NINE, SMALL_A, SMALL_Z, OPEN, CLOSE, QUOTE = b'\n \t:/09az[]"'
STATE_WORD, ACTION_WORD = int.from_bytes(b"state"), int.from_bytes(b"action")


@kernel
def skip_spaces(text: Indices, at: int) -> int:
    while text[at] == SPACE or text[at] == TAB:
        at += 1
    return at


@kernel
def add_to_pile(text: Indices, begin: int, end: int, piles: Indices, tops: Indices, pile: int) -> None:
    top = tops[pile]
    for offset in range(end - begin):
        piles[top + offset] = text[begin + offset]
    tops[pile] = top + end - begin


@kernel
def scan_drn(text: Indices, kind: Indices, number: Indices, width: Indices, piles: Indices, tops: Indices) -> None:
    """Find each line's kind, width and leading state number. `text` is bytes, and ends with a newline.

    What remains of a line is copied, as a line, to the top of the pile for its kind, but `[rewards]` to their own.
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
        opening = closing = 0
        is_quoted = False
        while text[at] != NEWLINE:
            if found != BRANCH and not closing:
                is_quoted ^= found == STATE and text[at] == QUOTE
                if text[at] == OPEN and text[at - 1] <= SPACE and not is_quoted and not opening:
                    opening = at
                closing = at if opening and text[at] == CLOSE else 0
            at += 1
        if found < BRANCH and opening and not closing:
            found = UNREADABLE
        elif found < BRANCH:
            if opening:
                add_to_pile(text, rest, opening, piles, tops, found)
                add_to_pile(text, opening + 1, closing, piles, tops, found + REWARDS)
                rest = closing + 1
            add_to_pile(text, at, at + 1, piles, tops, found + REWARDS)
        if found < BLANK:
            add_to_pile(text, rest, at + 1, piles, tops, found)
        kind[line], number[line], width[line] = found, value, at - start
        at += 1
