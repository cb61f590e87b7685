"""Layers whose weights have 4 or 8 bits, and the making of those weights."""
