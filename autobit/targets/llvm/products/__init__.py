"""Sums of products: their plans, their tiles and their kernels."""
