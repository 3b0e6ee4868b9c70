name: Pig, played alone
description: Roll a die as often as you dare. A one loses the turn's points. How few turns does it take to score 100?
gamma: 1
params: {goal: 100}
variables: {banked: 0..goal, points: 0..goal - 1}
where: banked + points < goal or points == 0  # other combinations never occur, and are no states
terminal: banked == goal
actions:
  roll:
    random:
      die: uniform(1, 6)
    let:
      bust: die == 1  # true counts as 1, false as 0
      won: not bust and banked + points + die >= goal
    cost: bust or won  # a turn is paid for when it ends
    next:
      banked: goal if won else banked
      points: 0 if bust or won else points + die
  hold:
    when: points > 0
    cost: 1
    next: {banked: banked + points, points: 0}
policies:
  hold_at_20:
    - {when: points >= 20, do: hold}
    - {do: roll}
expect:
  - {value: 12.545, within: 0.0005}
  - {policy: hold_at_20, value: 12.637, within: 0.0005}
