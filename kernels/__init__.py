"""Ready kernels and benchmark cases for rngd-jit, written against its public API alone."""
