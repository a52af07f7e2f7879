"""Keras files and SavedModels, through TensorFlow's own converter."""
