name: Three products, one truck a day, lost sales
description: A million states, kept small by a stage for each product's demand.
gamma: 0.95
params: {cap: 99, load: 30, trip: 40, hold: 0.1, lost: 8}
variables: {x: 0..cap, y: 0..cap, z: 0..cap}  # see a slice with --state z=0
start: {x: 0, y: 0, z: 0}
actions:
  wait: {}
  send_x: {when: x + load <= cap, cost: trip, next: {x: x + load}}
  send_y: {when: y + load <= cap, cost: trip, next: {y: y + load}}
  send_z: {when: z + load <= cap, cost: trip, next: {z: z + load}}
then:  # each is a 100 x 100 matrix, and they are never multiplied out
  - random: {d: poisson(4)}
    cost: hold * max(x - d, 0) + lost * max(d - x, 0)
    next:
      x: max(x - d, 0)
  - random: {d: poisson(6)}
    cost: hold * max(y - d, 0) + lost * max(d - y, 0)
    next:
      y: max(y - d, 0)
  - random: {d: poisson(8)}
    cost: hold * max(z - d, 0) + lost * max(d - z, 0)
    next:
      z: max(z - d, 0)
expect:
  - {value: 745.961, within: 0.002}
