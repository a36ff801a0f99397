"""The polar decoder's heavy stages on CUDA. It needs the [cuda] extra."""
