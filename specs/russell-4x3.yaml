name: The 4x3 world
description: Russell and Norvig, Artificial Intelligence, third edition, chapter 17.
gamma: 1
params: {living: -0.04}  # see the policy change: mdp sweep --set living=-2..-0.01:20
grid:
  map: |
    . . . +
    . # . -
    S . . .
  cells:  # an exit's prize is paid on entering it, so its own value is 0
    "+": {reward: 1, terminal: true}
    "-": {reward: -1, terminal: true}
    S: {start: true}
  step: living
  slip: {forward: 0.8, left: 0.1, right: 0.1}  # relative to the intended move
expect:
  - {value: 0.705, within: 0.0005, action: up}
  - {state: r1c3, value: 0.918, within: 0.0005}
  - {state: r3c3, value: 0.611, within: 0.0005, action: left}  # the long way round
