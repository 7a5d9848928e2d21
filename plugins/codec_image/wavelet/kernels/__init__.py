"""Compiled kernels. All of them compute in integers, so every machine gets the same bits and the same pixels."""
