"""drover's core. It decides everything, performs no I/O and starts no threads.

Programs import from `drover`. These names are for the facade, and for writing adapters.
"""

from drover_effect.domain import limits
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
    InputValidationError,
    InternalError,
    ModelError,
    OutputValidationError,
    QuotaExceededError,
    ResumeError,
    RunError,
    RunPausedError,
    StorageError,
    ToolError,
)
from drover_effect.domain.events import (
    ApprovalRequested,
    AssistantDelta,
    AssistantText,
    ErrorReport,
    Event,
    ModelRetry,
    OutputRetry,
    RunEnd,
    RunStart,
    ThinkingDelta,
    ThinkingText,
    ToolCallEnd,
    ToolCallStart,
    TurnStart,
    UsageReport,
)
from drover_effect.domain.messages import (
    AssistantMessage,
    Message,
    Part,
    StopReason,
    Text,
    Thinking,
    ToolCall,
    ToolMessage,
    UserMessage,
)
from drover_effect.domain.names import mint, require_id
from drover_effect.domain.results import RunResult, Status
from drover_effect.domain.spec import AgentSpec
from drover_effect.domain.text import dump_json, parse_json, printable, well_formed
from drover_effect.domain.usage import Quota, Usage
from drover_effect.engine.control import Control, Stop
from drover_effect.engine.endings import cut_off, unstarted
from drover_effect.engine.history import usable_history
from drover_effect.engine.journal import Journal, Log
from drover_effect.engine.loop import attempt
from drover_effect.engine.opening import begin
from drover_effect.engine.projection import closing_events
from drover_effect.engine.run import OnApproval, Run
from drover_effect.engine.state import RunState
from drover_effect.layers import Context, Layer, Stack
from drover_effect.ports.blocking import Blocking
from drover_effect.ports.model import Deltas, Model, ModelRequest, ModelResponse, ToolDefinition
from drover_effect.ports.tasks import Job, Tasks
from drover_effect.tools.context import RunContext, Service
from drover_effect.tools.tool import Tool, tool

__all__ = [
    "AgentSpec",
    "ApprovalRequested",
    "Approve",
    "AssistantDelta",
    "AssistantMessage",
    "AssistantText",
    "Blocking",
    "CancelledError",
    "Completed",
    "ConfigError",
    "Context",
    "Control",
    "ConversationBusyError",
    "Decision",
    "Deltas",
    "Deny",
    "DroverError",
    "ErrorReport",
    "ErrorTag",
    "Event",
    "Failed",
    "InputValidationError",
    "InternalError",
    "Job",
    "Journal",
    "Layer",
    "Log",
    "Message",
    "Model",
    "ModelError",
    "ModelRequest",
    "ModelResponse",
    "ModelRetry",
    "OnApproval",
    "OutputRetry",
    "OutputValidationError",
    "Part",
    "PendingCall",
    "Quota",
    "QuotaExceededError",
    "Rerun",
    "ResumeError",
    "Run",
    "RunContext",
    "RunEnd",
    "RunError",
    "RunPausedError",
    "RunResult",
    "RunStart",
    "RunState",
    "Service",
    "Stack",
    "Status",
    "Stop",
    "StopReason",
    "StorageError",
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
    "attempt",
    "begin",
    "closing_events",
    "cut_off",
    "dump_json",
    "limits",
    "mint",
    "parse_json",
    "printable",
    "require_id",
    "tool",
    "unstarted",
    "usable_history",
    "well_formed",
]
