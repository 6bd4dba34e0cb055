"""Runs on data that is larger than the workers' memory."""
