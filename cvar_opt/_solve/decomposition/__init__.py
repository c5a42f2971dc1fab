"""From a forecast of each example's costs to its decision, for the plug-in and forecast policies.

At a fixed alpha and a fixed price for each limit, the Rockafellar-Uryasev function F is a sum
over the examples, so each can be decided alone. Fitting a rule means finding those few numbers.
"""
