"""The functions and classes that the package exports."""
