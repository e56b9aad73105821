"""The environment variables through which shortlist instructs its child processes."""

CHILD_RECORDING_VARIABLE = "SHORTLIST_CHILD"
# The root of the checkout and the root of its temporary copy, one per line.
CHECKOUT_COPY_VARIABLE = "SHORTLIST_SCRATCH"
