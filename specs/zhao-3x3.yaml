name: Nine cells, two of them forbidden
description: Shiyu Zhao, Mathematical Foundations of Reinforcement Learning, chapter 1.
gamma: 0.9
start: s1
grid:
  map: |
    . . .
    . . X
    X . T
  cells: {X: {reward: -1}, T: {reward: 1}}  # paid by a move that ends there
  moves: [up, right, down, left, stay]      # the target is no exit: staying on it pays again
  bump: -1                                  # paid for walking into the edge
  numbered: true                            # s1 to s9, row by row
policies:
  around: |
    > v <
    > v v
    > > o
  through: |
    v v <
    v v v
    > > o
  either:  # a table can toss a coin, which arrows cannot
    {s1: {right: 0.5, down: 0.5}, s2: down, s3: left, s4: right, s5: down, s6: down, s7: right, s8: right, s9: stay}
expect:
  - {state: s9, value: 1 / (1 - 0.9), action: stay}
  - {policy: around, value: 0.9**3 / (1 - 0.9)}
  - {policy: through, value: 0.9**3 / (1 - 0.9) - 0.9}
