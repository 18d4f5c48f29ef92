"""`read`."""

import os
import re
from typing import Annotated

from pydantic import Field

from drover.tools.text import as_shown, clipped, lines_of, page
from drover_effect import Media, RunContext, tool

# By content, since a provider refuses the whole request for a `.png` that is not one.
_SIGNATURES = {
    "image/png": rb"\x89PNG\r\n\x1a\n",
    "image/jpeg": rb"\xff\xd8\xff",
    "image/gif": rb"GIF8[79]a",
    "image/webp": rb"(?s)RIFF....WEBP",
    "application/pdf": rb"%PDF-\d",
}


@tool(idempotent=True)
def read(
    path: str,
    offset: Annotated[int, Field(ge=1)] = 1,
    limit: Annotated[int, Field(ge=1)] = 2000,
    *,
    context: RunContext,
) -> str | Media:
    """Read a text file, an image or a PDF. Each line of text comes after its number and a tab.

    Args:
        path: The file, relative to the working folder.
        offset: The number of the first line to read.
        limit: How many lines to read.
    """
    content = context.sandbox.read(context, path)
    for media_type, signature in _SIGNATURES.items():
        if re.match(signature, content):
            return Media.from_bytes(content, media_type, name=os.path.basename(path))
    lines = lines_of(as_shown(content, path))
    if offset > len(lines):
        return f"[The file ends at line {len(lines)}.]" if lines else "[The file is empty.]"
    numbered = (
        f"{n}\t{clipped(line, context.env)}" for n, line in enumerate(lines[offset - 1 :], offset)
    )
    shown, has_more = page(numbered, limit)
    if has_more:
        shown.append(f"[The file has {len(lines)} lines. Go on with offset={offset + len(shown)}.]")
    return "\n".join(shown)
