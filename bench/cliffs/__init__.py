"""Ordinary changes to a plain kernel, which should cost little."""
