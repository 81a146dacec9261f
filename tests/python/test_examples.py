"""The programs in examples/pytorch."""

import runpy
import sys
from pathlib import Path
from typing import Any

import pytest

import raddle

torch = pytest.importorskip("torch", reason="needs torch")


def example(name: str) -> dict[str, Any]:
    return runpy.run_path(str(Path(__file__).parents[2] / "examples" / "pytorch" / f"{name}.py"))


def test_llama_agrees_with_torch(monkeypatch: pytest.MonkeyPatch) -> None:
    pytest.importorskip("transformers", reason="needs transformers")
    monkeypatch.setattr(sys, "argv", ["llama.py"])
    assert example("llama")["main"]() == 0


def test_the_decode_chain_computes_its_layers() -> None:
    chain = example("decode_chain")
    layer = chain["random_layer"]("cpu")
    x = torch.randn(chain["TOKENS"], chain["WIDTH"]).bfloat16()
    gain, gate, up, down = (weight.float() for weight in layer)
    normal = torch.rms_norm(x.float(), gain.shape, gain, 1e-6)
    expected = (torch.nn.functional.silu(normal @ gate.T) * (normal @ up.T)) @ down.T
    torch.testing.assert_close(chain["step"](x, [layer]).float(), expected, atol=0.03, rtol=0)


def test_a_transformer_learns_alike_on_either_attention(device: str) -> None:
    train = example("train")["train"]
    theirs = train(torch.nn.functional.scaled_dot_product_attention, 30, device)
    ours = train(raddle.ops.scaled_dot_product_attention, 30, device)
    assert ours == pytest.approx(theirs, abs=0.02)
    assert ours[-1] < ours[0] / 2
