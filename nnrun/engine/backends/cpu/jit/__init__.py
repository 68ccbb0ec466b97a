"""From Python kernels to machine code that is loaded in this process."""
