"""Changing the real files: staging, the journal and its steps, and sweeping up afterwards."""
