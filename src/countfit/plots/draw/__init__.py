"""Drawing. Each function puts a table of values on matplotlib axes, and computes nothing."""
