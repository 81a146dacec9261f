"""A ragged range's scalars don't push a main loop's own out of the uniform registers."""

import pytest
from hazards import disassemble

import raddle
from raddle.ops import Recipe


@pytest.mark.parametrize("causal", [False, True])
def test_packed_attentions_backward_pass(causal):
    sizes = {"Tq": 16384, "Tk": 16384, "H": 16, "Hkv": 16, "B": 8}
    parameters = {"grad.inputs": "q,k,v", "grad.half": "backward", "causal": causal}
    path = Recipe("attention_varlen").path
    kernel = raddle.compile(path, sizes=sizes, target="sm_90a", **parameters)
    code = [each.text for each in disassemble(kernel.emit("cubin"))]
    products = [at for at, text in enumerate(code) if "GMMA" in text]
    moved = [text for text in code[products[0] : products[-1]] if "R2UR" in text]
    # Otherwise each MMA's two descriptors are moved.
    assert len(moved) < len(products) / 2
