"""Python functions that Numba compiles to freestanding machine code. Imported only when one has to be compiled.

A kernel is `def name(tile, task, scratch, ...)`: a zero Tile of the target's shape, the number of the task to do, the
address of memory that belongs to this thread, and then its arguments, which routines pass by name. Addresses and
strides are in bytes.

Kernels check no sizes. One that takes an index from data clamps a bad one and reports it to its Guard. They never
raise, allocate nothing and call no library.
"""
