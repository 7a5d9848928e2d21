"""The networks of the ending as they are trained."""
