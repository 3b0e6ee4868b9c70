name: Zhao's 5x5 grid
description: Shiyu Zhao, Mathematical Foundations of Reinforcement Learning, chapter 3.
gamma: 0.9
# The best way to the target cuts through forbidden cells. It goes around them
# with --set forbidden=-10, and also with the shorter sight of --set gamma=0.5.
params: {forbidden: -1}
grid:
  map: |
    . . . . .
    . X X . .
    . . X . .
    . X T X .
    . X . . .
  cells: {X: {reward: forbidden}, T: {reward: 1}}
  moves: [up, right, down, left, stay]
  bump: -1
expect:
  - {state: r4c3, value: 10, action: stay}
  - {state: r1c1, value: 5.8, within: 0.05}
  - {state: r4c1, value: 8, action: right}
