"""sidecode beside other compressors, in bytes and in time."""
