"""A step as a chain of small tables over named axes, and the arithmetic on it.

`factor` defines the tables, and `factoring` a whole step. `expansion` follows single pairs through it. `circuit` lays
it out for passes over all states, each of which is a `product` for each factor.
"""
