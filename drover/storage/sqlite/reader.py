"""Reads, through aiosqlite on the bridge. They never wait for a write."""

import asyncio
import sqlite3
import threading
import time
from collections.abc import Sequence

import aiosqlite

from drover.concurrency import bridge
from drover.storage.sql.database import Row, Sql
from drover.storage.sqlite.connection import connect


class Reader(Sql):
    """An `Sql` for use on the bridge. aiosqlite's thread is a daemon because the bridge's is."""

    def __init__(self, path: str, busy_timeout: float) -> None:
        self._path = path
        self._busy_timeout = busy_timeout
        self._db: aiosqlite.Connection | None = None
        self._using_db = asyncio.Lock()
        self._is_shut = False
        self._may_connect = threading.Lock()  # For a bridge that starts while this is shut.

    async def all(self, statement: str, *parameters: object) -> Sequence[Row]:
        async with self._using_db:
            self._db = self._db or await aiosqlite.Connection(self._connect, iter_chunk_size=64)
            return list(await self._db.execute_fetchall(statement, parameters))

    async def now(self) -> float:
        return time.time()

    def shut(self) -> None:
        """Close the connection, and keep it closed until `unshut`."""
        self._may_connect.acquire()
        if bridge.is_running():
            self._may_connect.release()  # A read under way must be able to finish.
            bridge.submit(self._shut()).result()
            self._may_connect.acquire()

    def unshut(self, in_child: bool) -> None:
        was_shut, self._is_shut = self._is_shut, False
        self._may_connect.release()
        if in_child:
            self._using_db = asyncio.Lock()
        elif was_shut:
            bridge.submit(self._unshut())

    def _connect(self) -> sqlite3.Connection:
        with self._may_connect:
            return connect(self._path, self._busy_timeout)

    async def _shut(self) -> None:
        await self._using_db.acquire()
        self._is_shut = True
        db, self._db = self._db, None
        if db:
            await db.close()

    async def _unshut(self) -> None:
        self._using_db.release()
