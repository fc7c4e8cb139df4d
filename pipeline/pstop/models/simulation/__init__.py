"""Simulated head motion, responses and images, written apart from the GLMs that they test."""
