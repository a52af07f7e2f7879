"""The ways to and from Ultralytics, which is optional and has a licence of its own."""
