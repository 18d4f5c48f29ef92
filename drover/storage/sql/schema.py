"""The tables. A change here needs a new format version, and a migration."""

from drover.storage.sql.loads import OF_TENANT


def tables(*, key: str, number: str, blob: str) -> list[str]:
    """The statements that create them, given a dialect's types for a new key, a key and bytes."""
    return [
        # `token` and `lease_until` are the present claim; `position` and `digest` are the tail.
        f"""CREATE TABLE conversations (
            key {key},
            conversation_id TEXT NOT NULL UNIQUE,
            epoch BIGINT NOT NULL,
            token BIGINT,
            lease_until DOUBLE PRECISION,
            position BIGINT NOT NULL,
            digest {blob} NOT NULL,
            owner TEXT)""",
        # `attempts` is null for a caller's run.
        # `status` can also be 'waiting': queued behind another run of its conversation.
        f"""CREATE TABLE runs (
            sequence {key},
            run_id TEXT NOT NULL UNIQUE,
            conversation BIGINT NOT NULL,
            agent_id TEXT NOT NULL,
            status TEXT NOT NULL,
            intent TEXT,
            epoch BIGINT NOT NULL,
            first_position BIGINT,
            last_position BIGINT,
            created_at DOUBLE PRECISION NOT NULL,
            updated_at DOUBLE PRECISION NOT NULL,
            parent_run_id TEXT,
            tenant TEXT,
            principal TEXT,
            attempts BIGINT,
            progress BIGINT NOT NULL DEFAULT 0,
            restored_in BIGINT NOT NULL DEFAULT 0)""",
        "CREATE INDEX runs_by_status ON runs (status, sequence) WHERE parent_run_id IS NULL",
        "CREATE INDEX runs_by_parent ON runs (parent_run_id, sequence)",
        "CREATE INDEX runs_by_conversation ON runs (conversation, status, sequence)",
        "CREATE INDEX runs_by_tenant ON runs (tenant, status, sequence) WHERE tenant IS NOT NULL",
        """CREATE INDEX runs_by_principal ON runs (tenant, principal, status, sequence)
            WHERE tenant IS NOT NULL""",
        f"CREATE TABLE payloads (run {number} PRIMARY KEY, body {blob} NOT NULL)",
        f"""CREATE TABLE actions (
            sequence {key},
            run BIGINT NOT NULL,
            tenant TEXT,
            time DOUBLE PRECISION NOT NULL,
            action TEXT NOT NULL,
            actor TEXT,
            call_id TEXT,
            detail TEXT NOT NULL)""",
        "CREATE INDEX actions_by_run ON actions (run, sequence)",
        "CREATE INDEX actions_by_tenant ON actions (tenant, sequence) WHERE tenant IS NOT NULL",
        "CREATE TABLE loads (scope TEXT PRIMARY KEY, unsettled BIGINT NOT NULL)",
        f"CREATE INDEX loads_of_tenants ON loads (unsettled) WHERE {OF_TENANT}",
        "CREATE TABLE deployment (name TEXT, generation BIGINT NOT NULL, safety_stop TEXT)",
        "INSERT INTO deployment VALUES (NULL, 0, NULL)",
        f"""CREATE TABLE entries (
            conversation BIGINT NOT NULL,
            position BIGINT NOT NULL,
            digest {blob} NOT NULL,
            body {blob} NOT NULL,
            PRIMARY KEY (conversation, position))""",
        f"""CREATE TABLE checkpoints (
            conversation BIGINT PRIMARY KEY,
            position BIGINT NOT NULL,
            digest {blob} NOT NULL,
            body {blob} NOT NULL)""",
        # By id, since a state that is only seeded has not begun its conversation.
        f"""CREATE TABLE states (
            conversation_id TEXT PRIMARY KEY,
            schema_version BIGINT NOT NULL,
            stamp TEXT NOT NULL,
            version BIGINT NOT NULL,
            updated_at DOUBLE PRECISION NOT NULL,
            body {blob} NOT NULL)""",
    ]
