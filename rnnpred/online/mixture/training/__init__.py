"""Training the mixture's gate."""
