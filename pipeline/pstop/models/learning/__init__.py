"""Learners: from a sequence of trials to what the participant expects."""
