"""The default sandbox."""


class FileSandbox:
    """Files under the run's `cwd`, and no shell."""

    kind = "files"
