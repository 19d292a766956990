"""The daemon: sockets, JSON-RPC, start-up and shut-down."""
