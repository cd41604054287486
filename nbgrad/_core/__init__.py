"""Values that every other layer shares: dtypes, layouts, storage, call sites, errors, state."""
