"""BLAS routines and solvers."""
