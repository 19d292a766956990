import pytest

pytest.register_assert_rewrite("tests.torture.scenarios", "tests.torture.workshop")
