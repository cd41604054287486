"""nbgrad beside its peers, in one run, with the results checked equal. Run `python -m bench`."""
