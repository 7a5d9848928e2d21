"""The last three channels of the model `image`: from the base to the true samples. See docs/format-ending.md."""
