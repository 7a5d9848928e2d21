"""Games, precedence, estimators of Shapley values and the ordering rule. None of it knows of models or torch."""
