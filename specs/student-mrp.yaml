# A Markov reward process is a chain with rewards: there is nothing to choose.
# A state's reward is paid on leaving it. The discount decides how far a value
# looks ahead: try `mdp evaluate` with --set gamma=0, then 0.9, then 1.
name: Student Markov reward process
description: The student's day without choices, from David Silver's reinforcement learning lectures.
gamma: 0.5
start: C1
terminal: [Sleep]
chain: # state: next state, or a distribution over them
  C1: {C2: 0.5, FB: 0.5}
  C2: {C3: 0.8, Sleep: 0.2}
  C3: {Pass: 0.6, Pub: 0.4}
  Pass: Sleep
  Pub: {C1: 0.2, C2: 0.4, C3: 0.4}
  FB: {FB: 0.9, C1: 0.1}
rewards: {C1: -2, C2: -2, C3: -2, Pass: 10, Pub: 1, FB: -1}
expect: # The solution of v = r + 0.5 P v.
  - {state: C1, value: -2.908157}
  - {state: C2, value: -1.550069}
  - {state: C3, value: 1.124827}
  - {state: Pass, value: 10}
  - {state: Pub, value: 0.624136}
  - {state: FB, value: -2.082560}
