"""Functions whose source is copied, without annotations, into each generated script that calls them.

A function here may use only the other copied functions and the imports that `harness.port.assembly` lists.
Its docstring is one line that fits a script's line length of 88.
`harness.formula.functions` refers to many functions of `transforms` by name, in strings of generated code.
"""
