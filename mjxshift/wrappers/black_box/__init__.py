"""The black box: a step-based task whose action is the parameter vector of a movement primitive."""
