"""Compiles a function of CPU tensors of fixed shapes to machine code, in seconds.

Torch's Inductor takes from a minute to a quarter of an hour for an update, which is longer than most runs here.

    recording.py    runs the function once, and watches torch's operations
    rules.py        says what each does, as steps of the `Program` in program.py
    loops.py        fuses those that go entry by entry, and writes them as C++
    library.cpp     has the matrix product and the recurrent layers
    executable.py   places the buffers, has compiler.py build the code, and runs the steps
"""
