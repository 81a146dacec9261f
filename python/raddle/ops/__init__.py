"""Ready-made operators with torch's conventions, on torch tensors and numpy or CuPy arrays.

Each compiles one of the shipped kernels on first use. On torch tensors they are the operators of
`torch.ops.raddle`, which torch.compile traces. Those for training get their gradients from the
compiler.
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
from raddle.ops.gemm.experts import moe, moe_fp8, moe_mxfp4
from raddle.ops.gemm.quantized import (
    matmul_fp8,
    matmul_int8,
    matmul_mx,
    matmul_nvfp4,
    quantize,
    quantize_nvfp4,
)
from raddle.ops.gemm.weights import (
    QuantizedWeight,
    linear_4bit,
    prepare_awq,
    prepare_gptq,
    prepare_mxfp4,
    prepare_nvfp4,
)
from raddle.ops.recipe import Recipe
from raddle.ops.rows import cross_entropy, layer_norm, log_softmax, rms_norm, sample, softmax

__all__ = [
    "QuantizedWeight",
    "Recipe",
    "cross_entropy",
    "delta_rule",
    "delta_rule_step",
    "grouped_matmul",
    "grouped_matmul_fp8",
    "latent_decode",
    "latent_prefill",
    "latent_sparse",
    "layer_norm",
    "linear_4bit",
    "log_softmax",
    "matmul",
    "matmul_fp8",
    "matmul_int8",
    "matmul_mx",
    "matmul_nvfp4",
    "moe",
    "moe_fp8",
    "moe_mxfp4",
    "packed_attention",
    "paged_attention",
    "prepare_awq",
    "prepare_gptq",
    "prepare_mxfp4",
    "prepare_nvfp4",
    "quantize",
    "quantize_nvfp4",
    "rms_norm",
    "rope",
    "rope_attention",
    "sample",
    "scaled_dot_product_attention",
    "scaled_dot_product_attention_fp8",
    "softmax",
    "swiglu",
    "token_logprobs",
]
