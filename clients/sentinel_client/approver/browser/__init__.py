"""`browse`: a tree of the changes beside their diffs, on a full screen. It only chooses, and cannot answer."""

from sentinel_client.approver.browser.application import browse

__all__ = ["browse"]
