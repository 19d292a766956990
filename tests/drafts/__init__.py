import pytest

pytest.register_assert_rewrite("tests.drafts.support")
