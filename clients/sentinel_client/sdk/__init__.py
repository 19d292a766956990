"""The SDK, through which a Claw proposes plans. See docs/sdk.md.

The logic is written once, without I/O. `wire` turns calls into bytes, and each flow in `flows` is a generator that
yields what it needs: a call, a pause or a callback. `blocking` and `asynchronous` carry those out.

Example: `Claw.propose` runs `flows.propose`, which yields a `proposal.submit` and then a `proposal.wait`. If the daemon
is away, the flow gets DaemonUnavailable, yields a pause, and repeats the call.
"""
