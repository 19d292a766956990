"""The life of a proposal, from submission to its outcome.

A plan is simulated and briefed, and then waits in the store as a proposal. Once a person approves it, it is checked
against the files again and run. Each stage ends with one transaction of the store, so a crash leaves a proposal in
one state or the next. `instance` puts the stages together, without any sockets.

Example: a Claw proposes to move two files, and you skip one. `submitting` stores the plan and its briefing,
`reviewing` briefs the part that is left, and `deciding` records your answer. `running` queues it, `executing` moves
the one file, and `finishing` records the outcome.
"""
