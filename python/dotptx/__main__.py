from ._commands import dotptx

dotptx()
