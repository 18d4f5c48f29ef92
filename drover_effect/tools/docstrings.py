"""Descriptions of a tool and its parameters, from a Google, NumPy or Sphinx docstring."""


def describe(doc: str) -> tuple[str, dict[str, str]]:
    """The docstring less its list of parameters, and what it says of each parameter."""
    if "\n" not in doc:
        return doc, {}
    import docstring_parser

    parsed = docstring_parser.parse(doc)
    parameters = {p.arg_name: p.description for p in parsed.params if p.description}
    if not parameters:
        return doc, {}
    description = (parsed.description or "").strip()
    if parsed.returns and parsed.returns.description:
        description += f"\n\nReturns: {parsed.returns.description}"
    return description.lstrip(), parameters
