from sentinel.merge.diff import LARGEST, as_text

__all__ = ["LARGEST", "as_text"]
