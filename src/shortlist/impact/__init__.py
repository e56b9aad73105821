"""Language-neutral comparison of records with a tree."""
