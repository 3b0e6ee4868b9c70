name: Platelets that arrive with a random shelf life
description: After Mirjalili (2022), as adapted by Farrington, Wong, Li and Utley (2025).
gamma: 0.95
params:
  life: 3
  most: 20
  odds: {3: [0, 1, 0.5], 4: [0, 1.3, 1.8, 1.2], 5: [0, 1.6, 2.6, 2.8, 1.6]}  # logits of the days left on arrival, by life
  weight[i < life]: exp(odds[life][i])
  share[i < life]: weight[i] / sum(weight)
  size: [3.5, 11, 7.2, 11.1, 5.9, 5.5, 2.2]
  mean: [5.7, 6.9, 6.5, 6.2, 5.8, 3.3, 3.4]
variables:
  day: 0..6
  stock[i < life - 1]: 0..most  # oldest first
start: {day: 0, stock: 0}
actions:
  order:
    choose: {n: 0..most}
    random:
      got: multinomial(n, share)
      wanted: negative_binomial(size[day], size[day] / (size[day] + mean[day]))
    let:
      asked: min(wanted, most)
      have[i < life]: min(stock[i] + got[i], most) if i < life - 1 else got[i]
      left[i < life]: clamp(sum(have[:i + 1]) - asked, 0, have[i])
    cost: 10 * (n > 0) + 20 * max(asked - sum(have), 0) + 5 * left[0] + sum(left)
    next:
      day: (day + 1) % 7
      stock[i]: left[i + 1]
expect:
  - {value: 410.2846, within: 0.0005}
