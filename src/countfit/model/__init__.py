"""The fitted model: an immutable value with no data in it, which predictions use and files hold."""
