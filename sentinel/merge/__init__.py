"""Merging and comparing trees and texts. Nothing here touches a disk."""
