"""Five kernels unlike the shipped ones, written as a user would, and the same five in Triton."""
