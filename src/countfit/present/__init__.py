"""Text, HTML and plots from tables of values. This layer computes nothing."""
