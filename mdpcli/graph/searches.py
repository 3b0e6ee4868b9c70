"""Searches over the transition graph. None recurses."""

from mdpcli.linalg.arrays import NONE, Indices, Mask
from mdpcli.runtime.jit import kernel


@kernel
def transpose(first_entry: Indices, target: Indices, first_in: Indices, row_in: Indices) -> None:
    """The rows that lead into each state. `first_in` starts as zeros, one longer than it ends up."""
    for entry in range(len(target)):
        first_in[target[entry] + 2] += 1
    for state in range(2, len(first_in)):
        first_in[state] += first_in[state - 1]
    for row in range(len(first_entry) - 1):
        for entry in range(first_entry[row], first_entry[row + 1]):
            slot = target[entry] + 1
            row_in[first_in[slot]] = row
            first_in[slot] += 1


@kernel
def strong_components(
    first_edge: Indices, target: Indices, label: Indices, order: Indices, first: Indices, scratch: Indices
) -> int:
    """Tarjan's components, successors first, with the states of each in the order that the search left them.

    `label` starts as NONE and `scratch` as four zeros a state. Returns the number of components.
    """
    size = len(label)
    low, path, cursor, waiting = scratch[:size], scratch[size:], scratch[2 * size :], scratch[3 * size :]
    count = visited = placed = waiting_count = 0
    for root in range(size):
        if low[root]:
            continue
        visited += 1
        # Until a state is placed, its label holds its visiting number.
        low[root] = label[root] = visited
        path[0], cursor[0], depth = root, first_edge[root], 1
        while depth:
            state = path[depth - 1]
            edge, last, lowest = cursor[depth - 1], first_edge[state + 1], low[state]
            while edge < last and low[target[edge]]:
                lowest = min(lowest, low[target[edge]])
                edge += 1
            low[state], cursor[depth - 1] = lowest, edge
            if edge < last:
                child = target[edge]
                visited += 1
                low[child] = label[child] = visited
                path[depth], cursor[depth] = child, first_edge[child]
                depth += 1
                continue
            depth -= 1
            waiting[waiting_count] = state
            waiting_count += 1
            if lowest == label[state]:
                rest = waiting_count - 1
                while rest and low[waiting[rest - 1]] >= lowest:
                    rest -= 1
                for position in range(rest, waiting_count):
                    member = waiting[position]
                    order[placed], label[member], low[member] = member, count, NONE
                    placed += 1
                waiting_count = rest
                count += 1
                first[count] = placed
    return count


@kernel
def spread_forward(first_edge: Indices, target: Indices, queue: Indices, queued: int, reached: Mask) -> None:
    head = 0
    while head < queued:
        state = queue[head]
        head += 1
        for edge in range(first_edge[state], first_edge[state + 1]):
            if not reached[target[edge]]:
                reached[target[edge]] = True
                queue[queued] = target[edge]
                queued += 1


@kernel
def spread_back(
    first_in: Indices,
    row_in: Indices,
    owner: Indices,
    usable: Mask,
    needed: Indices,
    queue: Indices,
    queued: int,
    via: Indices,
) -> int:
    """Grow a set backward: a state joins once `needed` of the usable rows that it owns may lead into the set.

    States with nothing needed never join. Uses up `usable` and `needed`, and returns the length of the queue.
    """
    head = 0
    while head < queued:
        state = queue[head]
        head += 1
        for position in range(first_in[state], first_in[state + 1]):
            row = row_in[position]
            if usable[row] and needed[owner[row]]:
                usable[row] = False
                needed[owner[row]] -= 1
                if not needed[owner[row]]:
                    queue[queued], via[owner[row]] = owner[row], row
                    queued += 1
    return queued


@kernel
def cut_leaving(
    first_row: Indices, first_entry: Indices, target: Indices, label: Indices, inside: Mask, touched: Mask
) -> None:
    """Unmark the rows that may change a state's label, and mark their states as touched."""
    for state in range(len(label)):
        for row in range(first_row[state], first_row[state + 1]):
            if inside[row]:
                for entry in range(first_entry[row], first_entry[row + 1]):
                    if label[target[entry]] != label[state]:
                        inside[row], touched[state] = False, True
                        break


@kernel
def seal_traps(
    first_row: Indices,
    first_entry: Indices,
    target: Indices,
    first_in: Indices,
    row_in: Indices,
    row_state: Indices,
    budget: int,
    inside: Mask,
    touched: Mask,
    stack: Indices,
    stacked: int,
    trap: Indices,
    in_trap: Mask,
) -> None:
    """Unmark the rows that enter a small set with no way out, as no end component holds them.

    Looks at most `budget` edges ahead of each touched state. Without this, a long chain would give up only its
    end in each round of the search for components.
    """
    while stacked:
        stacked -= 1
        trap[0] = stack[stacked]
        touched[trap[0]], in_trap[trap[0]] = False, True
        size, head, spent = 1, 0, 0
        while head < size and spent <= budget:
            state = trap[head]
            head += 1
            for row in range(first_row[state], first_row[state + 1]):
                if inside[row] and spent <= budget:
                    for entry in range(first_entry[row], first_entry[row + 1]):
                        spent += target[entry] != state
                        if not in_trap[target[entry]]:
                            in_trap[target[entry]], trap[size] = True, target[entry]
                            size += 1
        for member in range(size if spent <= budget else 0):
            for position in range(first_in[trap[member]], first_in[trap[member] + 1]):
                row = row_in[position]
                if inside[row] and not in_trap[row_state[row]]:
                    inside[row] = False
                    if not touched[row_state[row]]:
                        touched[row_state[row]], stack[stacked] = True, row_state[row]
                        stacked += 1
        for member in range(size):
            in_trap[trap[member]] = False
