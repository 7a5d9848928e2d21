"""Training of the model `image`. This is the only part of it that needs torch."""
