name: Computers in a ring
description: After Guestrin, Koller and Parr (2001). A computer that is down endangers the next one.
gamma: 0.95
params: {count: 6}
variables:
  up[i < count]: 0..1
start: {up: 1}
actions:
  reboot:
    choose: {k: 0..count}  # count stands for none
    random:
      runs[i < count]: bernoulli(1 if k == i else (0.95 if up[(i + count - 1) % count] else 0.6) if up[i] else 0.05)
    reward: sum(up) + up[0] - 0.75 * (k < count)
    next:
      up[i]: runs[i]
expect:
  - {value: 121.97606, within: 2e-4}
