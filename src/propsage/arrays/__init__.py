"""Ragged arrays, hash indexes over digests, and arrays that are too large for memory."""
