name: Selling seats as departure nears
horizon: steps
params: {seats: 10, steps: 100, top: 30}
variables: {left: 0..seats}
start: {left: seats}
terminal: left == 0
actions:
  offer:
    choose: {price: 1..top}
    random:
      sold: bernoulli(3 * seats / steps * exp(-price / top / (0.2 + 0.3 * step / steps)))
    reward: price * sold
    next: {left: left - sold}
expect:
  - {value: 107.058368}
