"""Sensitivities: how the gradient of the prediction is carried from sample to sample."""
