// What the console reads of the gateway's answers. /api/openapi.json has the whole of each.

declare namespace Api {
  type Status = "queued" | "running" | "waiting" | "idle" | "completed" | "failed" | "timeout" | "cancelled";
  type Page<T> = { items: T[]; next: string | null };
  type TokenUsage = { input: number; output: number; total: number; estimatedCost: number };
  type Content = { type: "text"; text: string } | { type: "image"; data: string; mimeType: string };
  type Agent = { id: string; name: string | null; model: string | null; workspace: string; default: boolean };

  interface Session {
    sessionKey: string;
    sessionId: string;
    agentId: string;
    title: string;
    preview: string;
    status: Status;
    depth: number;
    archived: boolean;
    draft: boolean;
    lastActivityTime: string;
    tokenUsage: TokenUsage;
    damage?: string;
  }

  interface Node extends Session {
    parentId: string | null;
    model: string | null;
    task: string | null;
    error: string | null;
    runStartTime: string | null;
    runtimeMs: number | null;
  }

  interface Outline extends Page<Node> {
    totals: {
      subagents: number;
      atWork: number;
      archived: number;
      tokenUsage: TokenUsage;
      startTime: string | null;
      runtimeMs: number;
    };
  }

  interface FoundMessage {
    sessionId: string;
    messageId: number;
    title: string;
    agentId: string;
    archived: boolean;
    role: string;
    timestamp: string;
    snippet: string;
  }

  type Attachment = { path: string; note: string };
  type Result = {
    kind: "result";
    text: string;
    sessionKey: string;
    label: string | null;
    status: Status;
    error: string | null;
    runtimeMs: number;
  };
  type Said =
    | { kind: "user"; text: string; attachments: Attachment[]; pictures: number }
    | { kind: "peer"; text: string; sessionKey: string }
    | { kind: "notice"; text: string }
    | { kind: "reply"; text: string; model: string; tokenUsage: TokenUsage }
    | Result;
  type CallLine = { tool: string; summary: string; outcome: string; problem: string | null };
  type Ending = { id: number; ran: boolean; status: Status; error: string | null; unfinished: string | null };
  type Step = Said & { id: number; time: string; calls?: CallLine[]; ending?: Ending };
  type Activity = { doing: string; waitedMs: number | null; text: string; setback: string | null };

  interface Conversation {
    session: Node;
    steps: Step[];
    earlier: number | null;
    later: number | null;
    queued: (Said & { steers: boolean })[];
    activity: Activity | null;
  }

  type CallDetail = { arguments: string; result: Content[] | null; audit: AuditRecord | null };
  type Refusal = { tried: string; layer: string; reason: string; fix: string | null };
  type Verdict = { allowed: boolean; tool: string; condition?: string } & Partial<Refusal>;

  interface AuditRecord {
    time: number;
    agentId: string;
    sessionKey: string | null;
    plugin: string | null;
    tool: string;
    arguments: string;
    outcome: string;
    micros: number;
    read?: string[];
    written?: string[];
    requests?: string[];
    programs?: string[];
    refusals?: Refusal[];
    dropped?: number;
    approval?: { answer: { decision: string } | null };
    place?: { sessionId: string; messageId: number; position: number };
  }

  type ListedCall = AuditRecord & { summary: string };

  interface Layer {
    layer: string;
    read: string[] | null;
    write: string[] | null;
    net: string[] | null;
    secrets: string[] | null;
    programs: string[] | null;
    hidden: string[];
    readOnly: string[];
    ask?: string[];
  }

  interface Reach {
    tools: string[];
    reads: string[];
    writes: string[];
    network: string[];
    secrets: string[];
    programs: string[];
    mounts: { guest: string; host: string }[];
    layers: Layer[];
    limits: string;
    programLimits?: string;
    outsideAgents: string[];
    confinedAgents: string[];
  }

  /** `action` and `always` are the host's words. `reason` and `arguments` are the model's. */
  interface Question {
    id: string;
    sessionKey: string | null;
    requestedOf: string;
    tool: string;
    arguments: object;
    expires: string;
    action: string;
    reason: string | null;
    always: string | null;
  }

  type FileDiff = { path: string; change: string; added: number | null; removed: number | null; diff: string | null };
  type FileDiffs = Page<FileDiff> & { draft: boolean; summary: string };

  interface Plugin {
    name: string;
    version: string;
    description: string;
    digest: string;
    source: string;
    kind: string | null;
    tools: string[];
    needs: Record<string, (string | { url: string; methods: string[] })[]> | null;
    agents: string[];
    problem: string | null;
  }

  interface Job {
    agentId: string;
    name: string;
    schedule: string;
    message: string;
    madeBy: string;
    enabled: boolean;
    nextRun: string | null;
    lastRun: string | null;
    lastStatus: Status | null;
    error: string | null;
  }

  interface JobRun {
    requestId: number;
    time: string;
    status: Status;
    reply: string;
    error: string | null;
    tokenUsage: TokenUsage;
    sessionId: string;
    messageId: number | null;
  }

  type Share = { name: string; tokenUsage: TokenUsage };
  type Breakdown = { tokenUsage: TokenUsage; agents: Share[]; models: Share[] };
  type Usage = { timeZone: string; total: Breakdown; days: (Breakdown & { day: string })[]; unpricedModels: string[] };
}
