"""Generated vector loops, their machine code and their threads."""
