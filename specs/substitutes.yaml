name: Two perishable products, one of which stands in for the other
description: After Hendrix, Ortega, Haijema, Buisman and García (2019), whose optimal profit is 4.503.
criterion: average
params: {life: 2, most: 10, mean: 5}
variables:  # both oldest first
  a[i < life]: 0..most
  b[i < life]: 0..most
actions:
  order:
    choose: {for_a: 0..most, for_b: 0..most}
    random:
      asked_b: poisson(mean)
      spill: binomial(unmet, 0.5)
      asked_a: poisson(mean)
    let:
      unmet: max(asked_b - sum(b), 0)
      left_a[i < life]: clamp(sum(a[:i + 1]) - asked_a - spill, 0, a[i])
      left_b[i < life]: clamp(sum(b[:i + 1]) - asked_b, 0, b[i])
    reward: min(asked_b, sum(b)) + min(asked_a + spill, sum(a)) - 0.5 * (for_a + for_b)
    next:
      a[i]: left_a[i + 1] if i < life - 1 else for_a
      b[i]: left_b[i + 1] if i < life - 1 else for_b
expect:
  - {value: 4.503203, within: 1e-5}
