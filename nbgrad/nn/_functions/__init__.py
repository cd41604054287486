"""The part of `nn.functional` that `import nbgrad` has no need to load. Importing publishes it."""

from . import attention, bags, ctc, losses, margins, multi_head  # noqa: F401
