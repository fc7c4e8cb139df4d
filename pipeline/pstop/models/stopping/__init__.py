"""How a response is chosen or withheld within a trial: the optimal models and the race."""
