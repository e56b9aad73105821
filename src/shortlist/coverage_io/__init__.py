"""Read and write other tools' reports."""
