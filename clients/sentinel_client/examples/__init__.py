"""Four small Claws on the SDK, and the demo.

Each Claw is one script that builds a list of targets, proposes it and waits for the person's answer. None imports
another, so any of them can be copied as the start of a new Claw.

For example, `sentinel example reclamation ~/Downloads` proposes to sort that folder by kind of file.
"""
