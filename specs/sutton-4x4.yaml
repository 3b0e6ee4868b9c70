name: Gridworld with two exits
description: Sutton and Barto, Reinforcement Learning, figure 4.1.
gamma: 1
grid:
  map: |
    E . . .
    . . . .
    . . . .
    . . . E
  cells: {E: {terminal: true}}
  step: -1  # so a value is minus the number of steps to an exit
expect:
  - {state: r1c4, value: -3}
  - {state: r1c2, policy: uniform, value: -14}
  - {state: r1c4, policy: uniform, value: -22}
  - {state: r2c2, policy: uniform, value: -18}
