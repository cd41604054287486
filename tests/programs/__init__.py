"""Random programs of views, ops and writes, checked against a NumPy oracle.

`program` says what a program is and runs one, `oracle` predicts each step, `generate` invents
steps, and `check` compares. `python -m tests.programs --help` describes the long run.
"""
