# Both the move and its reward are random. A value needs only the mean reward,
# but `mdp rollout` draws from the real distributions: it shows returns of
# 1, 0 and -1, never 0.675.
name: One step with a faulty motor and a faulty reward
description: A random next state, and a random reward that depends on it.
gamma: 1
start: centre
terminal: [above, left, right, below]
transitions:
  centre:
    up:
      - {p: 90%, next: above, reward: {1: 0.8, 0: 0.15, -1: 0.05}}
      - {p: 4%, next: left}
      - {p: 4%, next: right}
      - {p: 2%, next: below}
expect:
  - {value: 0.9 * (0.8 - 0.05)}
