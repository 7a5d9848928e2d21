"""The compiled part of the ending."""
