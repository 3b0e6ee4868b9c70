name: Lost sales with a lead time
description: After Zipkin (2008), whose optimal costs for lead times 2, 3 and 4 are 6.09, 6.53 and 6.84.
criterion: average
params: {lead: 2, most: 15, room: 40, penalty: 9}
variables:
  stock: 0..room
  due[i < lead - 1]: 0..most  # oldest first
actions:
  order:
    choose: {n: 0..most}
    random: {asked: poisson(5)}
    let:
      left: max(stock - asked, 0)
    cost: left + penalty * max(asked - stock, 0)
    next:
      stock: min(left + due[0], room)
      due[i]: due[i + 1] if i < lead - 2 else n
expect:
  - {value: 6.093642, within: 1e-5}
