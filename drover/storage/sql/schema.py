"""The tables. A change here needs a new format version, and a migration."""


def tables(*, key: str, blob: str) -> list[str]:
    """The statements that create them, given a dialect's types for a new key and for bytes."""
    return [
        # `token` and `lease_until` are the present claim; `position` and `digest` are the tail.
        f"""CREATE TABLE conversations (
            key {key},
            conversation_id TEXT NOT NULL UNIQUE,
            epoch BIGINT NOT NULL,
            token BIGINT,
            lease_until DOUBLE PRECISION,
            position BIGINT NOT NULL,
            digest {blob} NOT NULL)""",
        # `status` can also be 'waiting': queued behind another run of its conversation.
        f"""CREATE TABLE runs (
            sequence {key},
            run_id TEXT NOT NULL UNIQUE,
            conversation BIGINT NOT NULL,
            agent_id TEXT NOT NULL,
            status TEXT NOT NULL,
            payload {blob},
            intent TEXT,
            epoch BIGINT NOT NULL,
            first_position BIGINT,
            last_position BIGINT,
            created_at DOUBLE PRECISION NOT NULL,
            updated_at DOUBLE PRECISION NOT NULL,
            parent_run_id TEXT)""",
        "CREATE INDEX runs_by_status ON runs (status, sequence) WHERE parent_run_id IS NULL",
        "CREATE INDEX runs_by_parent ON runs (parent_run_id, sequence)",
        "CREATE INDEX runs_by_conversation ON runs (conversation, status, sequence)",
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
    ]
