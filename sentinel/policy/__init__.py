"""The settings, and the permission gate that they configure."""
