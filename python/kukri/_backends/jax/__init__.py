"""JAX. A module that is named after an operation adjusts its binding."""
