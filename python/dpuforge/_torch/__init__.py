"""All that needs PyTorch. The rest of the package imports it only when it is called for."""
