name: Jack's car rental
description: Sutton and Barto, Reinforcement Learning, example 4.2.
gamma: 0.9
params: {cap: 20, max_move: 5, rent: 10, move_cost: 2}
variables: {a: 0..cap, b: 0..cap}  # the cars at each location in the evening
start: {a: cap // 2, b: cap // 2}
actions:
  move:
    choose: {n: -max_move..max_move}  # positive is from a to b
    when: n <= a and -n <= b
    reward: -move_cost * abs(n)
    next:
      a: min(a - n, cap)
      b: min(b + n, cap)
then:  # the next day, in a stage for each location, as they do not affect each other
  - random: {asked: poisson(3), back: poisson(3)}
    let:
      rented: min(a, asked)
    reward: rent * rented
    next:
      a: min(a - rented + back, cap)
  - random: {asked: poisson(4), back: poisson(2)}
    let:
      rented: min(b, asked)
    reward: rent * rented
    next:
      b: min(b - rented + back, cap)
policies:
  never_move: [{do: move(n=0)}]
expect:
  - {state: "a=0,b=0", value: 421.414, within: 0.001}
  - {state: "a=20,b=20", value: 636.990, within: 0.001}
  - {state: "a=20,b=0", action: move(n=5)}
  - {state: "a=0,b=20", action: move(n=-4)}
  - {state: "a=0,b=0", policy: never_move, value: 407.179, within: 0.001}
