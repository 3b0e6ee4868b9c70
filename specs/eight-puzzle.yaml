name: The eight puzzle
description: 181,440 of the 387 million combinations can be reached. This start needs 31 moves.
gamma: 1
params: {goal: [1, 2, 3, 4, 5, 6, 7, 8, 0]}
variables:
  tile[i < 9]: 0..8
reachable: true
start: {tile: [8, 6, 7, 2, 5, 4, 3, 0, 1]}
let:
  gap: sum(i for i in range(9) if tile[i] == 0)
terminal: all(tile[i] == goal[i] for i in range(9))
actions:
  slide:
    choose: {by: [-3, -1, 1, 3]}
    when: 0 <= other < 9 and (abs(by) == 3 or other // 3 == gap // 3)
    let: {other: gap + by}
    cost: 1
    next:
      tile[gap]: tile[other]
      tile[other]: 0
expect:
  - {value: 31}
