"""The CPU back end: Numba kernels, the routines that plan their calls, and the threads that run them."""
