"""Generates queries and writes, and holds bayou's answers to two judges.

One judge is bayou itself with every optional rewrite off, and the other is DuckDB. Every statement
has one right answer: wherever order matters, its ORDER BY leaves no two different rows tied.
`scripts/generate-queries` runs it.
"""
