"""Generated kernels and NVIDIA's libraries, on one GPU."""
