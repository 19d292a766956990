"""From a submitted plan to a recorded outcome: the gate, the briefing, the decision, the store and the trail."""
