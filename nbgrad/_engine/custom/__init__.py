"""Users' own `Function`s: the call, its context, its node, and what the checker adds."""
