name: A battery that trades on the power market
description: Buy when power is cheap and sell when it is dear, at a price that wanders between three levels.
criterion: average  # profit per hour
params:
  capacity: 12
  rate: 3
  efficiency: 90%
  price: [20, 45, 120]  # one for each name of `market`, in its order
  drift:
    - [0.80, 0.18, 0.02]
    - [0.15, 0.75, 0.10]
    - [0.05, 0.45, 0.50]
variables:
  market: [cheap, usual, dear]
  charge: 0..capacity
actions:
  idle: {}
  buy:
    choose:
      n: 1..min(rate, capacity - charge)  # a range may depend on the state, and may be empty
    reward: -n * price[market]
    next: {charge: charge + n}
  sell:
    choose:
      n: 1..min(rate, charge)
    reward: n * efficiency * price[market]
    next: {charge: charge - n}
then:
  - random:
      later:
        cheap: drift[market][0]
        usual: drift[market][1]
        dear: drift[market][2]
    next: {market: later}
policies:
  simple:
    - when: market == cheap and charge < capacity
      do: buy(n=min(rate, capacity - charge))
    - when: market == dear and charge > 0
      do: sell(n=min(rate, charge))
    - do: idle
expect:
  - {state: "market=dear,charge=12", action: sell(n=3)}
  - {policy: simple, value: 22.6527, within: 0.0001}
  - {value: 25.8046, within: 0.0001}
