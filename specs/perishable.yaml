name: Perishable stock with a lead time
description: After De Moor, Gijsbrechts and Boute (2022).
gamma: 0.99
params: {life: 2, lead: 1, most: 10, fifo: true, level: 7}
variables:  # both newest first
  transit[i < lead - 1]: 0..most
  stock[i < life]: 0..most
start: {transit: 0, stock: 0}
actions:
  order:
    choose: {n: 0..most}
    random:
      asked: rounded(gamma(4, 1))
    let:
      ahead[i < life]: sum(stock[i + 1:]) if fifo else sum(stock[:i])
      left[i < life]: clamp(stock[i] + ahead[i] - asked, 0, stock[i])
    cost: 3 * n + 5 * max(asked - sum(stock), 0) + 7 * left[life - 1] + sum(left[:life - 1])
    next:
      transit[i]: transit[i - 1] if i else n
      stock[i]: left[i - 1] if i else transit[lead - 2] if lead > 1 else n
policies:
  base_stock:
    - do: order(n=clamp(level - sum(stock) - sum(transit), 0, most))
expect:
  - {value: 1510.470, within: 0.002}
  - {policy: base_stock, value: 1537.512, within: 0.002}
