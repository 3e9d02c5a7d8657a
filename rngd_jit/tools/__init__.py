"""What the command line does: measuring kernels and showing the results."""
