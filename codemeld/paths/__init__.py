"""Which paths are blocked or protected: one list for the gate, the sandbox and search."""
