"""Compiles kernels and calls them, through the C API."""
