"""The first process inside the sandbox. It starts commands, holds them still, and makes up for what overlays lack.

An overlay cannot rename a folder that it did not make, cannot copy up a file of another owner or group, and parts a
file from its hard links when it copies it up. So the kernel intercepts each system call that might meet such a limit,
and the supervisor puts an equal entry in the place of the original. The call then goes on unchanged. Renames are
logged, because an overlay keeps no trace of them. This guards nothing: the supervisor is as confined as the command.

Example: a command calls `rename("src", "lib")`. The supervisor makes a new folder, moves all that `src` holds into it,
and names it `src`. It logs `rename src lib` and lets the call go on, which now succeeds.

| Job | Files |
|---|---|
| Requests from outside | `main`, `wire` |
| Starting, listing and holding processes | `starting`, `processes` |
| Receiving intercepted calls | `calls`, `restarting`, `kernel` |
| Preparing for each call | `handlers`, `rebuilding` |

The package imports only the standard library, because it runs without the rest of Sentinel.
"""
