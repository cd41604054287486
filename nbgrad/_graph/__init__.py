"""Tensors, the nodes of their history, and the gate that every write passes."""
