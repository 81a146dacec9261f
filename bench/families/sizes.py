"""The sizes of public models, which the draws pick from."""

from typing import NamedTuple


class LanguageModel(NamedTuple):
    width: int
    hidden: int
    """The width of its MLP, or of one expert."""
    heads: int
    key_heads: int
    dim: int
    vocabulary: int

    def projections(self, shards: int) -> list[tuple[int, int]]:
        """The outputs and inputs of one shard of each weight. Those of one input are also fused."""
        queries = self.heads * self.dim // shards
        keys = max(self.key_heads // shards, 1) * self.dim
        hidden = self.hidden // shards
        widening = queries + 2 * keys, keys, hidden, 2 * hidden
        narrowing = queries, hidden
        return [(n, self.width) for n in widening] + [(self.width, k) for k in narrowing]


LANGUAGE_MODELS = (
    LanguageModel(2048, 8192, 32, 8, 64, 128256),  # Llama 3.2 1B
    LanguageModel(1536, 8960, 12, 2, 128, 151936),  # Qwen2.5 1.5B
    LanguageModel(2560, 10240, 32, 32, 80, 51200),  # Phi-2
    LanguageModel(3072, 8192, 24, 8, 128, 128256),  # Llama 3.2 3B
    LanguageModel(3072, 8192, 32, 32, 96, 32064),  # Phi-3 mini
    LanguageModel(4096, 11008, 32, 32, 128, 32000),  # Llama 2 7B
    LanguageModel(3584, 18944, 28, 4, 128, 152064),  # Qwen2.5 7B
    LanguageModel(4096, 14336, 32, 8, 128, 128256),  # Llama 3 8B
    LanguageModel(3584, 14336, 16, 8, 256, 256000),  # Gemma 2 9B
    LanguageModel(5120, 13824, 40, 8, 128, 152064),  # Qwen2.5 14B
    LanguageModel(5120, 25600, 64, 8, 128, 151936),  # Qwen3 32B
    LanguageModel(8192, 28672, 64, 8, 128, 128256),  # Llama 3 70B
    LanguageModel(8192, 29568, 64, 8, 128, 152064),  # Qwen2.5 72B
    LanguageModel(4096, 1536, 64, 4, 128, 151936),  # Qwen3 235B
    LanguageModel(16384, 53248, 128, 8, 128, 128256),  # Llama 3.1 405B
    LanguageModel(7168, 2048, 128, 128, 128, 129280),  # DeepSeek-V3, but for its latent projections
)

ROUTERS = (256, 7168), (512, 2048)
"""The experts and the width of DeepSeek-V3 and of Qwen3-Next."""

SMALL_WIDTHS = 320, 384, 512, 640, 768, 1024, 1152, 1280
"""Those of encoders and of diffusion models."""


class Layer(NamedTuple):
    """Self-attention without a mask."""

    tokens: int
    heads: int
    dim: int
    text: int = 0
    """The keys of the cross-attention beside it, if there is one."""


ENCODERS = (
    Layer(49, 12, 32),  # a window of Swin
    Layer(128, 12, 32),  # MiniLM
    Layer(197, 12, 64),  # ViT-B/16
    Layer(257, 16, 80),  # ViT-H/14
    Layer(384, 16, 64),  # BERT large
    Layer(512, 12, 64),  # BERT base
    Layer(577, 16, 64),  # CLIP ViT-L/14 at 336 pixels
    Layer(729, 16, 72),  # SigLIP so400m
    Layer(1500, 20, 64),  # Whisper large
)

DIFFUSION = (
    Layer(4096, 8, 40, text=77),  # the three levels of Stable Diffusion 1.5
    Layer(1024, 8, 80, text=77),
    Layer(256, 8, 160, text=77),
    Layer(4096, 10, 64, text=77),  # the two of SDXL
    Layer(1024, 20, 64, text=77),
    Layer(1024, 16, 72, text=120),  # PixArt-α at 512 pixels
    Layer(4096, 16, 72, text=300),  # PixArt-Σ at 1,024
    Layer(4250, 24, 64),  # Stable Diffusion 3, on the image and the text together
    Layer(4608, 24, 128),  # FLUX.1, likewise
)
