"""The covariance of the estimates: estimators, which one a fit gets, and what follows from it."""
