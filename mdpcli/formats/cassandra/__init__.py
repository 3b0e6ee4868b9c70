"""Cassandra's format for MDPs and POMDPs, as pomdp-solve reads it."""
