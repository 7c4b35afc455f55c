"""This package holds the only code that imports Ray. It is not public: use `sweep.run`.

Its imports are relative, because it is loaded as `sweep.app.actors`.
"""
