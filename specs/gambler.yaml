name: Gambler's problem
description: Sutton and Barto, Reinforcement Learning, example 4.3.
gamma: 1  # with 1 paid at the goal, a value is the chance of reaching it
params: {goal: 100, heads: 0.4, least: 1}
variables: {capital: 0..goal}
start: {capital: goal // 2}
terminal: capital == 0 or capital == goal
actions:
  bet:
    choose: {stake: least..goal // 2}  # one action for each stake
    when: stake <= min(capital, goal - capital)
    random: {won: bernoulli(heads)}
    let:
      after: capital + stake if won else capital - stake
    reward: 1 if after == goal else 0
    next: {capital: after}
policies:
  bold:
    - do: bet(stake=min(capital, goal - capital))
  timid:
    - do: bet(stake=1)
expect:
  - {state: capital=50, value: 0.4, action: bet(stake=50)}
  - {state: capital=25, value: 0.4 * 0.4}
  - {state: capital=75, policy: bold, value: 0.4 + 0.6 * 0.4}
  - {state: capital=99, policy: timid, value: (1.5**99 - 1) / (1.5**100 - 1)}  # gambler's ruin
