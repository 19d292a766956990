"""What a Claw does: one core without I/O (`wire`, `flows`) under a blocking and an async face."""
