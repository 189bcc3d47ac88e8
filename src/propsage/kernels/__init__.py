"""Array loops, compiled by Numba. They take plain arrays, allocate nothing and leave index checks to the caller."""
