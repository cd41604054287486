"""`jit`: run a step once while recording its launches, and then replay them, fused.

`tracer` records, below autograd and the checker, in the terms of `passes`. `simplify` and `fusion`
rewrite the record, and `program` compiles it. `guards` says when it holds, `results` rebuilds what
the step returned and changed, and `gradients` gives that its history. `variant` joins these.

The guards take what `trust` lists as it is, and follow all else. `bytecode` finds the names that
code could use, and `uses` watches a call to learn which of them it does use.
"""
