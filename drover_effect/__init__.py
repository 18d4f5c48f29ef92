"""drover's core. It decides everything, performs no I/O and starts no threads.

Programs import from `drover`. These names are for the facade, and for writing adapters.
"""

from drover_effect.domain import limits
from drover_effect.domain.actions import Action, ActionPage, StoredAction
from drover_effect.domain.compaction import Compaction
from drover_effect.domain.decisions import (
    Approve,
    Completed,
    Decision,
    Deny,
    Failed,
    PendingCall,
    Rerun,
)
from drover_effect.domain.errors import (
    CancelledError,
    ConfigError,
    ConversationBusyError,
    DroverError,
    ErrorTag,
    ForeignConversationError,
    InputValidationError,
    InternalError,
    ModelError,
    NotFoundError,
    OutputValidationError,
    OverloadedError,
    PluginError,
    QuotaExceededError,
    ResumeError,
    RunError,
    RunIdTakenError,
    RunPausedError,
    StaleGenerationError,
    StorageError,
    ToolError,
)
from drover_effect.domain.events import (
    ApprovalRequested,
    AssistantDelta,
    AssistantText,
    CompactionReport,
    ErrorReport,
    Event,
    ModelRetry,
    OutputRetry,
    RunEnd,
    RunStart,
    SubagentEnd,
    SubagentStart,
    ThinkingDelta,
    ThinkingText,
    ToolCallEnd,
    ToolCallStart,
    TurnStart,
    UsageReport,
)
from drover_effect.domain.extras import missing_extra
from drover_effect.domain.hosting import AdmissionQuotas, Assignment, Backlog, Deployment
from drover_effect.domain.log import Batch, Entry, RunStatus, Tail
from drover_effect.domain.media import Media
from drover_effect.domain.messages import (
    AssistantMessage,
    Message,
    Opaque,
    Part,
    StopReason,
    Text,
    Thinking,
    ToolCall,
    ToolMessage,
    UserMessage,
)
from drover_effect.domain.names import home_of_run, is_id, mint, require_id
from drover_effect.domain.quota import Quota
from drover_effect.domain.records import Record
from drover_effect.domain.results import RunResult, Status
from drover_effect.domain.schemas import Schema, rewrite_schema
from drover_effect.domain.settings import Effort, ModelSettings, merged
from drover_effect.domain.spec import AgentSpec
from drover_effect.domain.submissions import (
    Claim,
    Intent,
    RunSummary,
    Snapshot,
    Submission,
)
from drover_effect.domain.text import (
    dump_json,
    is_json,
    parse_json,
    printable,
    well_formed,
    well_formed_json,
)
from drover_effect.domain.usage import Price, Usage
from drover_effect.domain.validation import Invalid, validated
from drover_effect.durable.admission import (
    NAME_CHARS,
    conversation_id_of,
    conversation_name,
    home_of_conversation,
    message_in,
    submission_of,
)
from drover_effect.durable.arguments import require_cursor
from drover_effect.durable.codec import decode as decode_records
from drover_effect.durable.codec import storable_meta
from drover_effect.durable.duty import Duty
from drover_effect.durable.heartbeat import heartbeat
from drover_effect.durable.operations import FORMAT_VERSION, Operations, RunPage
from drover_effect.durable.ports import StoragePorts
from drover_effect.durable.reading import Ruling, RunReader, StoredEvent, StoredRun, position_at
from drover_effect.durable.reopening import not_paused
from drover_effect.durable.resuming import Resumption, resume
from drover_effect.durable.scheduler import Scheduler
from drover_effect.durable.starting import begin_stored
from drover_effect.durable.stored_log import StoredLog
from drover_effect.engine.attempt import Opening, attempt
from drover_effect.engine.control import Control, Stop
from drover_effect.engine.endings import cut_off, unstarted
from drover_effect.engine.history import usable_history
from drover_effect.engine.journal import Journal
from drover_effect.engine.opening import begin, never_begin
from drover_effect.engine.projection import closing_events
from drover_effect.engine.routes import Route
from drover_effect.engine.run import Kit, OnApproval, Run
from drover_effect.engine.state import RunState
from drover_effect.engine.tool_results import without_secrets
from drover_effect.equipment.equipping import perform
from drover_effect.layers import Context, Layer, Stack
from drover_effect.plugins.hooks import NO_HOOKS, require_plugins
from drover_effect.plugins.plugin import AskApproval, Call, Change, ModelCall, Plugin, Suspended
from drover_effect.ports.blocking import Blocking
from drover_effect.ports.code import Broker, CodeExecutor, CodeLimits, CodeOutcome, Signature
from drover_effect.ports.ledger import SubmissionLedger
from drover_effect.ports.model import Deltas, Model, ModelRequest, ModelResponse, ToolDefinition
from drover_effect.ports.sandbox import Sandbox
from drover_effect.ports.states import StateStore, StoredState
from drover_effect.ports.store import ConversationStore
from drover_effect.ports.supplier import AgentRegistry, Supplier, Supply
from drover_effect.ports.tasks import Job, Tasks
from drover_effect.ports.wake import WakeScheduler
from drover_effect.tools.code_mode import code_mode
from drover_effect.tools.context import RunContext, Service
from drover_effect.tools.tool import Tool, tool

__all__ = [
    "FORMAT_VERSION",
    "NAME_CHARS",
    "NO_HOOKS",
    "Action",
    "ActionPage",
    "AdmissionQuotas",
    "AgentRegistry",
    "AgentSpec",
    "ApprovalRequested",
    "Approve",
    "AskApproval",
    "Assignment",
    "AssistantDelta",
    "AssistantMessage",
    "AssistantText",
    "Backlog",
    "Batch",
    "Blocking",
    "Broker",
    "Call",
    "CancelledError",
    "Change",
    "Claim",
    "CodeExecutor",
    "CodeLimits",
    "CodeOutcome",
    "Compaction",
    "CompactionReport",
    "Completed",
    "ConfigError",
    "Context",
    "Control",
    "ConversationBusyError",
    "ConversationStore",
    "Decision",
    "Deltas",
    "Deny",
    "Deployment",
    "DroverError",
    "Duty",
    "Effort",
    "Entry",
    "ErrorReport",
    "ErrorTag",
    "Event",
    "Failed",
    "ForeignConversationError",
    "InputValidationError",
    "Intent",
    "InternalError",
    "Invalid",
    "Job",
    "Journal",
    "Kit",
    "Layer",
    "Media",
    "Message",
    "Model",
    "ModelCall",
    "ModelError",
    "ModelRequest",
    "ModelResponse",
    "ModelRetry",
    "ModelSettings",
    "NotFoundError",
    "OnApproval",
    "Opaque",
    "Opening",
    "Operations",
    "OutputRetry",
    "OutputValidationError",
    "OverloadedError",
    "Part",
    "PendingCall",
    "Plugin",
    "PluginError",
    "Price",
    "Quota",
    "QuotaExceededError",
    "Record",
    "Rerun",
    "ResumeError",
    "Resumption",
    "Route",
    "Ruling",
    "Run",
    "RunContext",
    "RunEnd",
    "RunError",
    "RunIdTakenError",
    "RunPage",
    "RunPausedError",
    "RunReader",
    "RunResult",
    "RunStart",
    "RunState",
    "RunStatus",
    "RunSummary",
    "Sandbox",
    "Scheduler",
    "Schema",
    "Service",
    "Signature",
    "Snapshot",
    "Stack",
    "StaleGenerationError",
    "StateStore",
    "Status",
    "Stop",
    "StopReason",
    "StorageError",
    "StoragePorts",
    "StoredAction",
    "StoredEvent",
    "StoredLog",
    "StoredRun",
    "StoredState",
    "SubagentEnd",
    "SubagentStart",
    "Submission",
    "SubmissionLedger",
    "Supplier",
    "Supply",
    "Suspended",
    "Tail",
    "Tasks",
    "Text",
    "Thinking",
    "ThinkingDelta",
    "ThinkingText",
    "Tool",
    "ToolCall",
    "ToolCallEnd",
    "ToolCallStart",
    "ToolDefinition",
    "ToolError",
    "ToolMessage",
    "TurnStart",
    "Usage",
    "UsageReport",
    "UserMessage",
    "WakeScheduler",
    "attempt",
    "begin",
    "begin_stored",
    "closing_events",
    "code_mode",
    "conversation_id_of",
    "conversation_name",
    "cut_off",
    "decode_records",
    "dump_json",
    "heartbeat",
    "home_of_conversation",
    "home_of_run",
    "is_id",
    "is_json",
    "limits",
    "merged",
    "message_in",
    "mint",
    "missing_extra",
    "never_begin",
    "not_paused",
    "parse_json",
    "perform",
    "position_at",
    "printable",
    "require_cursor",
    "require_id",
    "require_plugins",
    "resume",
    "rewrite_schema",
    "storable_meta",
    "submission_of",
    "tool",
    "unstarted",
    "usable_history",
    "validated",
    "well_formed",
    "well_formed_json",
    "without_secrets",
]
