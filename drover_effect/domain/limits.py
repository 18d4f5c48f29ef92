"""Every size that drover bounds. The manual's page on limits gives the same figures."""

MIB = 1024 * 1024

INPUT_CHARS = 32 * MIB
MEDIA_BYTES = 20 * MIB
MEDIA_ITEMS = 20
META_BYTES = MIB
STATE_BYTES = MIB
ID_CHARS = 256
STREAM_EVENT_BYTES = 32 * MIB
RESPONSE_BYTES = 256 * MIB
TOOL_RESULT_CHARS = 256 * 1024
CODE_VALUE_CHARS = 4 * MIB
CONCURRENT_CALLS = 32
SUBAGENT_DEPTH = 4
SHORTEST_SECRET = 8  # Hiding values such as "1" or "true" would garble every result.
