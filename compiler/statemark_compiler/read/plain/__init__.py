"""Plain workflows, whose headings are steps and whose links are transitions.

What they leave out is filled in here, and the explicit format's reader does the rest.
"""
