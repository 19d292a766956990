"""What the daemon and its clients agree on. A client imports nothing else of `sentinel`."""
