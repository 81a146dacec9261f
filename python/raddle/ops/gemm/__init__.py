"""The matrix products, and the quantizers that make their operands."""
