"""Translation of blocks to C99 and Structured Text.

The translator partially evaluates the Python source of a built block. References to blocks and
arrays are resolved, and branches on constants are removed. The result is a `Unit` of the
intermediate form in `nodes`, which has one printer for each language.
"""
