"""Turns Python's values into those of the C++ core, and back."""
