"""The life of a proposal: submitting, deciding, running and finishing. `instance` puts them together."""
