// The JSON that `src/view` serializes.

type Child = Node | string | number | false | null | undefined | Child[];
type RunStatus = "solved" | "unsolved" | "interrupted" | "running";

interface Citation {
  source: string;
  line: number | null;
  quote: string;
  arguments?: unknown;
  cells?: [string, string][];
  patched_line?: string;
}

interface CitationStatus extends Citation {
  state: "found" | "moved" | "missing" | "recorded";
  now?: number;
  around?: [number, string][];
}

interface QuoteView {
  number: number;
  location: string;
  citation: Citation;
}

interface FindingView {
  entry: number;
  author: string;
  text: string | null;
  remarks: string[];
  quotes: QuoteView[];
  footnotes: number[];
}

interface ChartView {
  title: string;
  is_cause: boolean;
  points: [number, number][];
  onset: number;
  baseline: number | null;
  time_labels: [string, string, string];
  max_label: string;
  baseline_label: string | null;
}

interface CallGraph {
  columns: { name: string; role: "cause" | "victim" | "other" }[][];
  edges: [string, string][];
  omitted_count: number;
}

interface LabelledText {
  label: string;
  text: string;
}

interface AnswerView {
  status: RunStatus;
  headline: string;
  answer: LabelledText | null;
  confidence: number | null;
  unverified: string[];
  caveat: string | null;
  reasons: LabelledText[];
  error: string | null;
  cost: string;
  findings_title: string;
  findings: FindingView[];
  timeline: { time: string; text: string; is_cause: boolean; footnotes: number[] }[];
  suspects: { component: string; confidence: number; cause: string }[];
  open_questions: string[];
  conflicts: string[];
  failed_turns: string[];
  warnings: string[];
  charts: ChartView[];
  call_graph: CallGraph | null;
}

interface SummaryView {
  run: string;
  models: string[];
  started: string;
  problem: string;
  parent: string | null;
  follows: string | null;
  answer: AnswerView;
}

interface RunView extends SummaryView {
  team: string | null;
  status: RunStatus;
  version: string;
  can_resume: boolean;
  accepts_hints: boolean;
  is_shared: boolean;
  is_witness: boolean;
  waiting: string[];
  records: object[];
}

interface RunSummary {
  run: string;
  status: RunStatus;
  started: string;
  title: string;
  answer: string;
}

/** The server defines this before the page's script. */
declare const MAX_UPLOAD_MIB: number;
