"""`drover bundle`."""

import shlex
from typing import Annotated

import typer


def bundle(
    registry: Annotated[
        str, typer.Argument(metavar="MODULE:REGISTRY", help="As for drover serve.")
    ],
    out: Annotated[str, typer.Option(metavar="DIR", help="A new folder, or an earlier bundle.")],
    requirements: Annotated[
        list[str] | None, typer.Option("--with", metavar="REQUIREMENT", help="A package to add.")
    ] = None,
    include: Annotated[
        list[str] | None, typer.Option(metavar="PATH", help="A file or folder to add.")
    ] = None,
    env: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="A variable to pass on from workerd's environment."),
    ] = None,
    allow: Annotated[
        list[str] | None,
        typer.Option(metavar="NETWORK", help="What the Worker may reach. By default, public."),
    ] = None,
    port: Annotated[int, typer.Option(help="On loopback.")] = 8787,
    code_mode: Annotated[
        bool, typer.Option("--code-mode", help="Let DynamicWorkerExecutor start Workers.")
    ] = False,
) -> None:
    """Bundle agents for workerd, with a Durable Object for each conversation.

    It needs Node.js and npm. The bundle holds no secret, and keeps the data of an earlier one.
    """
    from drover.cloudflare import bundling

    bundling.bundle(
        registry,
        out,
        requirements=requirements or (),
        include=include or (),
        env=env or (),
        allow=allow or ("public",),
        port=port,
        code_mode=code_mode,
    )
    typer.echo(f"Set DROVER_API_TOKEN, then: cd {shlex.quote(out)} && ./workerd serve config.capnp")
