"""The adaptive context model, compiled. It computes in integers alone, so that every machine predicts the same."""
