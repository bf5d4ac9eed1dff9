"""Estimates for what Triton launches, and the autotuning that rests on them."""
