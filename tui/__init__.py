"""The terminal UI. Its screens only format; `backend` runs the engine, in other processes."""
