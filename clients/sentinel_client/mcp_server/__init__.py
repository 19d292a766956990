"""`sentinel mcp`: a Claw for agent hosts. It speaks to the Claw socket only, so it cannot decide."""
