"""Ranking, pruning and finding the width of torch modules."""
