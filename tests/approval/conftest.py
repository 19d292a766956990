from tests.daemon.conftest import one_daemon, shared  # noqa: F401
