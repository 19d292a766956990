"""Small Claws on the SDK, and the demo. `sentinel example NAME` runs one."""
