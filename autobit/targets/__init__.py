"""What computes: a folder for each way to run kernels."""
