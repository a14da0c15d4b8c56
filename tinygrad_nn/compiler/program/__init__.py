"""A recorded call as a program: its steps, the passes that improve them, and its memory."""
