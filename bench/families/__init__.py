"""Cases whose shapes are drawn from a seed, so that no kernel can be fitted to a list of them."""
