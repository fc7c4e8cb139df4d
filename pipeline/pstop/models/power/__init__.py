"""What a design can detect, before any data are collected."""
