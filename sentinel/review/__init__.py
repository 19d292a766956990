"""What a person is shown before deciding, as data: the briefing, warnings and diffs."""
