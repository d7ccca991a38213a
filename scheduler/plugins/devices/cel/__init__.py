"""Device selectors, which are written in the Common Expression Language.

`syntax` parses one, `program` turns the tree into a function, and `library` holds what it can call.
Types are checked only as it runs, since the API server has checked them before.
"""
