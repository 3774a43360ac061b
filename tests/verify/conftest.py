import pytest

pytest.register_assert_rewrite("tests.export.engines")

from tests.export.engines import db  # noqa: E402, F401
