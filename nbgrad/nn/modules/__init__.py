"""The definitions of the modules that `nbgrad.nn` exports."""
