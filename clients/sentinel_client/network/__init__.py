"""The ways in and out of a confined command's private network.

The command has a network of its own with nothing but loopback. A socket belongs to the network in which it was made,
whichever process holds it. So the sandbox makes sockets and passes them out, and `try` or `run` listens on them from
outside, where the real network is.

For example, under `--allow example.com` curl finds `https_proxy` set, connects to that port on its own loopback and
asks for a tunnel to example.com:443. The proxy checks the name against the list, resolves it, checks the address,
connects to it and passes bytes both ways. It never looks into TLS.

- `gateway` is what a session uses: it owns the listening sockets and the command's variables.
- `access` decides what may be reached, and connects to it. `journal` records what was reached and refused.
- `proxy` speaks HTTP with the command. `upstream` is the person's own proxy, if there is one.
- `relay` accepts connections and moves their bytes. `options` has the command line's options.
"""

from sentinel_client.network.gateway import Network

__all__ = ["Network"]
