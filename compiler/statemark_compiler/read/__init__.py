"""Text to expanded templates, to sections, to a `Document`.

Only this package knows how a workflow is spelt, in our words or in Donna's.
"""
