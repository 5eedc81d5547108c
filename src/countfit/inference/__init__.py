"""Errors, intervals, tests and predictions from a frozen estimate. This layer formats nothing."""
