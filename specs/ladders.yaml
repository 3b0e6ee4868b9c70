name: A short game of snakes and ladders
gamma: 1
params:
  jumps: {3: 17, 8: 14, 12: 2, 19: 7, 21: 28, 27: 1}
variables: {square: 0..30}
reachable: true
start: {square: "uniform(0, 2)"}
terminal: square == 30
then:
  - random: {die: "uniform(1, 6)"}
    let:
      landing: square + die if square + die <= 30 else square
    cost: 1
    next:
      square: jumps[landing] if landing in jumps else landing
expect:
  - {value: 15.165573}
