"""The storage ports in SQL. An adapter supplies only a `Database` and its `Owners`."""

from drover.storage.sql.database import Database
from drover.storage.sql.ledger import SqlLedger
from drover.storage.sql.owners import Owners
from drover.storage.sql.states import SqlStates
from drover.storage.sql.store import SqlStore
from drover.storage.sql.writes import Writes
from drover.storage.wake import LocalWake
from drover_effect import StoragePorts


def sql_ports(database: Database, owners: Owners) -> StoragePorts:
    writes = Writes(database, owners)
    return StoragePorts(SqlStore(writes), SqlLedger(writes), LocalWake(), SqlStates(writes))
