"""Column type inference and cell parsing, shared by file reading and feature encoding.

`inference` decides what a column holds. `parse_format` converts strings to numbers or dates, and
`column_parser` applies both to the columns of a file. `profile` summarizes partitioned columns.
"""
