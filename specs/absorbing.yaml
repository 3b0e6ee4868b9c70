# An episode is a task that goes on for ever in a state that loops and pays
# nothing. Such a state ends the episode, declared terminal or not, and the
# return stays finite without a discount: 1 + 1 + 1 + 0 + 0 + ...
name: An episode that ends in an absorbing state
description: Sutton and Barto, section 3.4.
gamma: 1
chain: {S0: S1, S1: S2, S2: end, end: end}
rewards: {S0: 1, S1: 1, S2: 1}
expect:
  - {state: S0, value: 3}
  - {state: S1, value: 2}
  - {state: S2, value: 1}
  - {state: end, value: 0}
