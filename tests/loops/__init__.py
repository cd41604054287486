"""Random loop programs for `@nbgrad.kernel`, and an oracle for them.

`PYTHONPATH=tests python -m loops --help` runs many.
"""
