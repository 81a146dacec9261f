"""Prints the PTX of a kernel written in Triton or Gluon, which need no GPU to compile.

Usage: triton_kernels.py KERNEL TARGET, such as `matmul 90`. A first line of comment gives the entry
point, the threads and shared bytes of a CTA, and the CTAs of a cluster. A second one gives the
box and the swizzle of each tensor map.
"""

import sys
from dataclasses import dataclass, field, replace
from typing import Any

import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource
from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon._runtime import GluonASTSource
from triton.experimental.gluon.language.nvidia import blackwell


@triton.jit
def matmul(a, b, c, n, k, k_major: tl.constexpr, specialize: tl.constexpr):
    """c = a @ b, one tile a CTA. With `k_major`, b is stored transposed."""
    height: tl.constexpr = c.block_shape[0]
    width: tl.constexpr = c.block_shape[1]
    row = tl.program_id(0) // tl.cdiv(n, width) * height
    column = tl.program_id(0) % tl.cdiv(n, width) * width
    total = tl.zeros((height, width), tl.float32)
    for step in tl.range(0, k, a.block_shape[1], warp_specialize=specialize):
        right = b.load([column, step]).T if k_major else b.load([step, column])
        total = tl.dot(a.load([row, step]), right, total)
    c.store([row, column], total.to(c.dtype))


@triton.jit
def attention(q, k, v, o, keys, scale):
    """o = softmax(scale * q @ k.T) @ v, 128 queries a block."""
    row = tl.program_id(0) * 128
    queries = q.load([row, 0])
    peak = tl.full((128,), float("-inf"), tl.float32)
    weight = tl.zeros((128,), tl.float32)
    total = tl.zeros((128, 64), tl.float32)
    for key in range(0, keys, 64):
        scores = tl.dot(queries, k.load([key, 0]).T) * scale
        scores = tl.where(key + tl.arange(0, 64)[None, :] < keys, scores, float("-inf"))
        higher = tl.maximum(peak, tl.max(scores, 1))
        shares = tl.exp(scores - higher[:, None])
        decay = tl.exp(peak - higher)
        weight = weight * decay + tl.sum(shares, 1)
        total = tl.dot(shares.to(v.dtype), v.load([key, 0]), total * decay[:, None])
        peak = higher
    o.store([row, 0], (total / weight[:, None]).to(o.dtype))


@triton.jit
def load_scales(scales, tile, step, rows: tl.constexpr, count: tl.constexpr):
    """From 512-byte chunks of 128 rows x 4 scales, as the tensor core takes them."""
    chunks = scales.load([0, tile * (rows // 128), step * (count // 4), 0, 0])
    return (
        chunks.reshape(rows // 128, count // 4, 32, 4, 4).trans(0, 3, 2, 1, 4).reshape(rows, count)
    )


@triton.jit
def scaled_matmul(a, a_scales, b, b_scales, c, steps, element: tl.constexpr):
    """c = (a * a_scales) @ (b * b_scales).T, one row of tiles a block."""
    width: tl.constexpr = c.block_shape[1]
    count: tl.constexpr = a_scales.block_shape[2] * 4
    tile = tl.program_id(0)
    total = tl.zeros((128, width), tl.float32)
    for step in range(steps):
        left = a.load([tile * 128, step * 128])
        right = b.load([0, step * 128]).T
        left_scales = load_scales(a_scales, tile, step, 128, count)
        right_scales = load_scales(b_scales, 0, step, width, count)
        total = tl.dot_scaled(left, left_scales, element, right, right_scales, element, total)
    c.store([tile * 128, 0], total.to(c.dtype))


@gluon.jit
def fetch(source, row, column, barrier):
    """A tile of a tensor, in shared memory."""
    tile = gl.allocate_shared_memory(source.dtype, source.block_type.shape, source.layout)
    blackwell.tma.async_copy_global_to_shared(source, [row, column], barrier, tile)
    return tile


@gluon.jit
def staged_matmul(a, b, c, n, k, shape: gl.constexpr, height: gl.constexpr, copy: gl.constexpr):
    """c = a @ b, where A goes through tensor memory: by a copy, or by stores of that shape."""
    depth: gl.constexpr = a.block_type.shape[1]
    row = gl.program_id(0) // gl.cdiv(n, 128) * height
    column = gl.program_id(0) % gl.cdiv(n, 128) * 128
    of_a: gl.constexpr = blackwell.TensorMemoryLayout((height, depth), 1)
    of_d: gl.constexpr = blackwell.TensorMemoryLayout((height, 128), 1)
    left = blackwell.allocate_tensor_memory(a.dtype, (height, depth), of_a)
    total = blackwell.allocate_tensor_memory(gl.float32, (height, 128), of_d)
    barrier = gl.allocate_shared_memory(gl.int64, [1], blackwell.mbarrier.MBarrierLayout())
    blackwell.mbarrier.init(barrier, count=1)
    for step in range(0, k, depth):
        blackwell.mbarrier.expect(barrier, a.block_type.nbytes + b.block_type.nbytes)
        tile = fetch(a, row, step, barrier)
        right = fetch(b, column, step, barrier)
        blackwell.mbarrier.wait(barrier, 0)
        if copy:
            blackwell.tcgen05_copy(tile, left)
        else:
            left.store(
                tile.load(blackwell.get_tmem_reg_layout(a.dtype, (height, depth), of_a, 4, shape))
            )
        gl.thread_barrier()
        blackwell.tcgen05_mma(
            left, right.permute((1, 0)), total, use_acc=step > 0, mbarriers=[barrier]
        )
        blackwell.mbarrier.wait(barrier, 1)
        gl.thread_barrier()
    result = total.load(blackwell.get_tmem_reg_layout(gl.float32, (height, 128), of_d, 4, shape))
    staging = gl.allocate_shared_memory(c.dtype, (height, 128), c.layout, result.to(c.dtype))
    blackwell.fence_async_shared()
    blackwell.tma.async_copy_shared_to_global(c, [row, column], staging)
    blackwell.tma.store_wait(0)


@triton.jit
def locked_sum(x, total, state, width: tl.constexpr):
    """Each block adds its row to the total under a lock, as in a split-K matmul."""
    columns = tl.arange(0, width)
    row = tl.load(x + tl.program_id(0) * width + columns)
    while tl.atomic_cas(state, 0, 1, sem="acquire") == 1:
        pass
    tl.store(total + columns, tl.load(total + columns) + row)
    tl.debug_barrier()
    tl.atomic_xchg(state, 0, sem="release")


@triton.jit
def last_cta_sum(x, total, state, width: tl.constexpr):
    """Each block leaves its row behind the counter, and the last to take a ticket sums them."""
    columns = tl.arange(0, width)
    parts = (state + width).to(x.dtype) + columns
    tl.store(parts + tl.program_id(0) * width, tl.load(x + tl.program_id(0) * width + columns))
    tl.debug_barrier()
    if tl.atomic_add(state, 1, sem="acq_rel") == tl.num_programs(0) - 1:
        result = tl.zeros((width,), tl.float32)
        for block in range(tl.num_programs(0)):
            result += tl.load(parts + block * width)
        tl.store(total + columns, result)
        tl.store(state, 0)


@dataclass
class Build:
    function: Any
    types: list[str]
    constants: dict[str, Any] = field(default_factory=dict)
    warps: int = 8
    ctas: int = 1


def tiles(element: str, *shape: int) -> str:
    return f"tensordesc<{element}[{','.join(map(str, shape))}]>"


def matmul_of(
    a: str, b: str, m: int, n: int, k: int, k_major: bool = False, specialize: bool = False
) -> Build:
    right = tiles(b, n, k) if k_major else tiles(b, k, n)
    types = [tiles(a, m, k), right, tiles("bf16", m, n), "i32", "i32"]
    return Build(matmul, types, {"k_major": k_major, "specialize": specialize})


def attention_of(element: str) -> Build:
    keys = tiles(element, 64, 64)
    return Build(
        attention, [tiles(element, 128, 64), keys, keys, tiles("bf16", 128, 64), "i32", "fp32"]
    )


def scaled_matmul_of(element: str, stored: str, scale: str, chunks: int) -> Build:
    a = [tiles(stored, 128, 128), tiles(scale, 1, 1, chunks, 2, 256)]
    b = [tiles(stored, 256, 128), tiles(scale, 1, 2, chunks, 2, 256)]
    return Build(scaled_matmul, [*a, *b, tiles("bf16", 128, 256), "i32"], {"element": element})


def staged_matmul_of(
    element: str, bits: int, shape: str, height: int = 128, copy: bool = False
) -> Build:
    def swizzled(element: str, bits: int, rows: int, columns: int) -> str:
        return f"tensordesc<{element}[{rows},{columns}],NVMMASharedLayout(128,{bits})>"

    types = [swizzled(element, bits, rows, 1024 // bits) for rows in (height, 128)]
    types += [swizzled("bf16", 16, height, 128), "i32", "i32"]
    return Build(staged_matmul, types, {"shape": shape, "height": height, "copy": copy}, warps=4)


BUILDS = {
    "matmul": matmul_of("bf16", "bf16", 128, 128, 64),
    "fp8_matmul": matmul_of("fp8e4nv", "fp8e5", 128, 128, 128, k_major=True),
    "tf32_matmul": matmul_of("fp32", "fp32", 128, 128, 32, k_major=True),
    "short_matmul": matmul_of("bf16", "bf16", 64, 128, 64),
    "transposing_fp8_matmul": matmul_of("fp8e5", "fp8e4nv", 128, 128, 64),
    "specialized_matmul": replace(
        matmul_of("bf16", "bf16", 128, 128, 64, specialize=True), warps=4
    ),
    "paired_matmul": replace(matmul_of("bf16", "bf16", 256, 128, 64), ctas=2),
    "16x64b_matmul": staged_matmul_of("bf16", 16, "16x64b"),
    "16x128b_matmul": staged_matmul_of("fp8e4nv", 8, "16x128b"),
    "16x256b_matmul": staged_matmul_of("bf16", 16, "16x256b", height=64),
    "copying_matmul": staged_matmul_of("fp32", 32, "32x32b", copy=True),
    "mxfp8_matmul": scaled_matmul_of("e4m3", "fp8e4nv", "u8", 1),
    "mxfp4_matmul": scaled_matmul_of("e2m1", "u8", "u8", 2),
    "nvfp4_matmul": scaled_matmul_of("e2m1", "u8", "fp8e4nv", 4),
    "attention": attention_of("bf16"),
    "fp8_attention": attention_of("fp8e4nv"),
    "locked_sum": Build(locked_sum, ["*fp32", "*fp32", "*i32"], {"width": 128}, warps=4),
    "last_cta_sum": Build(last_cta_sum, ["*fp32", "*fp32", "*i32"], {"width": 128}, warps=4),
}


def main() -> None:
    build = BUILDS[sys.argv[1]]
    types = build.types + ["constexpr"] * len(build.constants)
    signature = dict(zip(build.function.arg_names, types, strict=True))
    source = GluonASTSource if build.function.is_gluon() else ASTSource
    kernel = triton.compile(
        source(build.function, signature, build.constants),
        target=GPUTarget("cuda", int(sys.argv[2]), 32),
        options={"num_warps": build.warps, "num_ctas": build.ctas, "num_stages": 3},
    )
    facts = kernel.metadata
    print("//", facts.name, facts.num_warps * 32, facts.shared, facts.num_ctas)
    maps = [(*m["block_size"][-2:], (0, 32, 64, 128)[m["swizzle"]]) for m in facts.tensordesc_meta]
    print("//", *(number for each in maps for number in each))
    print(kernel.asm["ptx"])


if __name__ == "__main__":
    main()
