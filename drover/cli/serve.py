"""`drover serve`."""

from typing import Annotated

import typer

from drover.cli.database_options import DB_HELP


def serve(
    registry: Annotated[
        str,
        typer.Argument(
            metavar="MODULE:REGISTRY",
            help="module:name or file.py:name, of a registry, a mapping of specs or one spec.",
        ),
    ],
    db: Annotated[str | None, typer.Option(metavar="PATH|URL", help=DB_HELP)] = None,
    port: Annotated[int | None, typer.Option(help="By default 8000; 0 takes any.")] = None,
    bind: Annotated[str | None, typer.Option(help="The address. By default, loopback.")] = None,
    roles: Annotated[
        str | None, typer.Option(help="Some of api,worker,reconciler,operator. By default, all.")
    ] = None,
    config: Annotated[str | None, typer.Option(metavar="PATH", help="A TOML file.")] = None,
) -> None:
    """Serve agents over HTTP.

    Set DROVER_API_TOKEN. The module may also define run_options, authenticate, public_agents,
    services, state and may_write_state.
    """
    import logging

    from drover.cli.loading import load
    from drover.host.application import defined_in
    from drover.host.host import Host
    from drover.host.serving import serve as serve_host
    from drover.host.settings import HostSettings

    module, agents = load(registry)
    logging.basicConfig(format="%(asctime)s %(levelname)s %(name)s: %(message)s")
    logging.getLogger("drover.host").setLevel(logging.INFO)
    flags = {"db": db, "port": port, "bind": bind, "roles": roles, "config": config}
    settings = HostSettings(**{name: flag for name, flag in flags.items() if flag is not None})
    serve_host(Host(**defined_in(module, agents), settings=settings))
