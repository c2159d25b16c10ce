"""Chooses how to shard a step. docs/sharding.md has the method.

`step` lowers the user's function, and `roles` finds which of its dimensions are the batch, the
heads and so on. A `strategy` gives mesh axes to those roles, `search` has the library price many
of them, and `plans` compiles the best as the user would.
"""
