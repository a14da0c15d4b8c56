"""The ops. Each is a forward function and its backward rule, side by side; see `op.Op`."""
