"""`sentinel run`: a Claw under bubblewrap. docs/threat-model.md says what it guards."""
