from sentinel.merge.lines import matching_blocks

__all__ = ["matching_blocks"]
