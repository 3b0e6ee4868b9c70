name: Admission to a single-server queue
description: Each customer pays a fee, and then costs 1 for each unit of time in the queue.
criterion: average  # per event; times (arrivals + service) for per unit of time
params: {room: 30, arrivals: 0.9, service: 1.0, fee: 12}
variables: {n: 0..room}
start: {n: 0}
actions:  # a step lasts until the next arrival or end of service
  admit:
    when: n < room
    random: {arrival: bernoulli(arrivals / (arrivals + service))}
    reward: fee * arrival - n / (arrivals + service)
    next:
      n: n + 1 if arrival else max(n - 1, 0)
  reject:
    random: {arrival: bernoulli(arrivals / (arrivals + service))}
    reward: -n / (arrivals + service)
    next:
      n: n if arrival else max(n - 1, 0)
policies:
  open_door:  # the first rule that applies wins
    - {when: n < room, do: admit}
    - {do: reject}
expect:
  - {value: 3.831254, within: 0.00001}
  - {state: n=3, action: admit}
  - {state: n=4, action: reject}
  - {policy: open_door, value: 1.569488, within: 0.00001}
