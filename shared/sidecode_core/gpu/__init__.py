"""What runs on CUDA at either end. It needs the [cuda] extra, so is imported only when wanted."""
