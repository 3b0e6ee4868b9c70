"""The eight puzzle by a plain breadth-first search from the goal, over all positions. Prints the start's moves."""

from collections import deque

START, GOAL = (8, 6, 7, 2, 5, 4, 3, 0, 1), (1, 2, 3, 4, 5, 6, 7, 8, 0)


def slides(tiles):
    gap = tiles.index(0)
    for other in (gap - 3, gap - 1, gap + 1, gap + 3):
        if 0 <= other < 9 and (abs(other - gap) == 3 or other // 3 == gap // 3):
            after = list(tiles)
            after[gap], after[other] = tiles[other], 0
            yield tuple(after)


def search():
    moves, waiting = {GOAL: 0}, deque([GOAL])
    while waiting:
        tiles = waiting.popleft()
        for after in slides(tiles):
            if after not in moves:
                moves[after] = moves[tiles] + 1
                waiting.append(after)
    return moves


if __name__ == "__main__":
    print(search()[START])
