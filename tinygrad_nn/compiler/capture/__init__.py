"""What may replay: recording one call, and guarding all the Python state that it depends on."""
