"""Measures kukri's speed, and writes docs/performance.md, its plot and the README's headline. See scripts/report."""
