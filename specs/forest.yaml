# Cut the wood now, or let it grow and risk a fire? A param can stand in any
# number, so the answer can be followed as it changes:
#   mdp sweep forest.yaml --set fire=0.1..0.9:9
name: Forest management
description: The example of the MDP Toolbox, with three ages of forest.
gamma: 0.96
params: {fire: 0.1}
transitions:
  young: {wait: {young: fire, middle: 1 - fire}, cut: young}
  middle: {wait: {young: fire, old: 1 - fire}, cut: young}
  old: {wait: {young: fire, old: 1 - fire}, cut: young}
rewards: # A missing entry pays 0.
  middle: {cut: 1}
  old: {wait: 4, cut: 2}
expect:
  - {state: young, value: 74.6496, action: wait}
  - {state: middle, value: 78.1056, action: wait}
  - {state: old, value: 82.1056, action: wait}
