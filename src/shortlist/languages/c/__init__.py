"""C and C++: analysis, recording, runners and mutation."""
