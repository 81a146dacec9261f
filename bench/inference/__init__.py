"""Quantized weights, whole layers of experts, sampling and row norms, beside their floors."""
