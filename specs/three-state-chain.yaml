# A bare Markov chain: no actions and no rewards, so it needs no discount.
# Row i holds the probabilities of moving from state i, and adds up to 1.
# `mdp analyze` finds the share of time spent in each state in the long run.
name: A Markov chain as a matrix
description: Three states, and nothing but chance.
states: [A, B, C]
chain:
  - [0.25, 0.5, 0.25]
  - [0.33, 0, 0.67]
  - [0.5, 0, 0.5]
expect:
  - {value: 0} # Nothing is ever paid.
