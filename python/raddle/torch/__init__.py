"""Ties kernels into torch. Only `library` imports it."""
