"""Ready-made operators with torch's conventions, on torch tensors and numpy or CuPy arrays.

Each compiles one of the shipped kernels on first use. Only `scaled_dot_product_attention` has
gradients. On torch tensors they are the operators of `torch.ops.raddle`, which torch.compile
traces.
"""

from raddle.ops.attention.dense import (
    scaled_dot_product_attention,
    scaled_dot_product_attention_fp8,
)
from raddle.ops.attention.latent import latent_decode, latent_prefill, latent_sparse
from raddle.ops.attention.linear import delta_rule, delta_rule_step
from raddle.ops.attention.ragged import packed_attention, paged_attention
from raddle.ops.attention.rotary import rope, rope_attention
from raddle.ops.gemm.dense import grouped_matmul, grouped_matmul_fp8, matmul, swiglu, token_logprobs
from raddle.ops.gemm.quantized import matmul_fp8, matmul_mx, matmul_nvfp4, quantize, quantize_nvfp4
from raddle.ops.recipe import Recipe

__all__ = [
    "Recipe",
    "delta_rule",
    "delta_rule_step",
    "grouped_matmul",
    "grouped_matmul_fp8",
    "latent_decode",
    "latent_prefill",
    "latent_sparse",
    "matmul",
    "matmul_fp8",
    "matmul_mx",
    "matmul_nvfp4",
    "packed_attention",
    "paged_attention",
    "quantize",
    "quantize_nvfp4",
    "rope",
    "rope_attention",
    "scaled_dot_product_attention",
    "scaled_dot_product_attention_fp8",
    "swiglu",
    "token_logprobs",
]
