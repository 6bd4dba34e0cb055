"""Formats that the field's own libraries read."""
