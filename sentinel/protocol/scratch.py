"""Scratch: what programs write for themselves and rebuild unasked. What a draft holds there does not land."""

# Folders of these names, wherever they lie, unless git tracks something in them.
CACHES = frozenset({"__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache"})

# Paths in the home. $XDG_CACHE_HOME is one more.
IN_HOME = (
    ".cache", ".npm", ".ccache", ".nv", ".local/state/lesshst", ".local/share/fish/fish_history", ".bash_history",
    ".zsh_history", ".python_history", ".node_repl_history", ".sqlite_history", ".psql_history", ".mysql_history",
    ".lesshst", ".viminfo", ".wget-hsts",
)  # fmt: skip
