"""Rules: how an error and its gradient H = d prediction / d weights change the weights."""
