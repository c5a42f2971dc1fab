"""The best decision for each example under a forecast of its costs, by Lagrangian decomposition.

At a fixed alpha and a fixed price for each limit, the Rockafellar-Uryasev function F is a sum
over the examples, so each can be decided alone. Solving means finding those few numbers.
`problem` states the task, and `solve` is the way in.
"""
