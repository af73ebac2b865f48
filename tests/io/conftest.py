from tests.field.conftest import notes, write

__all__ = ["notes", "write"]
