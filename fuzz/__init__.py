"""Long searches for input that raises anything but `CodecError`. docs/serving.md says how to run them."""
