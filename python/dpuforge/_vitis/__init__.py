"""The classes with Vitis AI's interface."""
