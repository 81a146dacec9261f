"""Importing this registers `raddle.ops` as `torch.ops.raddle`.

The first call on a torch tensor does so. Import it yourself before loading an exported program.
"""

from raddle.torch.library import define
from raddle.torch.schema import DEFINITIONS

OPERATORS = {name: define(f"raddle::{name}", *each) for name, each in DEFINITIONS.items()}
