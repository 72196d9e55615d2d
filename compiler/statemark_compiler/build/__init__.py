"""Write the output folder.

`folder.build` is the entry point. It returns early if `cache` shows that nothing has changed.
Otherwise `artifacts` and `vendoring` give the text of each file, and `drafts` puts those that
differ in place, all or none.
"""
