"""Array loops, compiled by Numba. They take plain arrays, allocate nothing and leave index checks to the caller.

Every kernel is in this package and imports from no other, so the checksums in `launch.py` cover all the code.
"""
