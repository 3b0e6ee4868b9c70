name: Machine replacement over two years
description: Each month, keep a wearing machine or trade it in for a new one.
horizon: 24  # so the best action depends on the month too
params:
  price: 60
  running: [2, 4, 8, 15, 40]  # monthly cost by wear, indexed from 0
  resale: [40, 28, 18, 8, 0]
  p_wear: [0.15, 0.2, 0.3, 0.4, 0]
variables: {wear: 0..4}
start: {wear: 0}
actions:
  keep:
    when: wear < 4
  replace:
    cost: price - resale[wear]
    next: {wear: 0}
then:  # the month itself, with whichever machine is there now
  - random:
      worse: bernoulli(p_wear[wear])
    cost: running[wear]
    next: {wear: wear + worse}
final:
  cost: -resale[wear]  # the last machine is sold
expect:
  - {value: 104.2455, within: 0.0002}
  - {state: wear=1, action: keep}
  - {state: wear=2, action: replace}
