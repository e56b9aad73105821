"""The working tree, revisions, patches and temporary copies of the checkout."""
