"""Generators of random cases for `differ`."""
