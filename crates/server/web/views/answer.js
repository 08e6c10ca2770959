// @ts-check
// Renders the answer of a run and its evidence, for the page and for the report.

const DIAGNOSIS_PROBLEM = "Which component is at fault, and what is the root cause?";
const MAX_TITLE_LENGTH = 140;
const QUOTE_STATES = {
  found: "",
  moved: "The line has moved since the run.",
  missing: "The source has changed since the run, or is gone.",
  recorded: "This is the line as it was recorded. Its source cannot be read from here.",
};

/** @typedef {(citation: Citation) => void} QuoteOpener */

/**
 * Converts the backtick spans of `text` to `code` elements.
 * @param {string} text
 */
function renderCodeSpans(text) {
  return text.split(/`([^`\n]+)`/).map((part, index) => (index % 2 ? h("code", part) : part));
}

/**
 * @param {string} title
 * @param {Child} body
 */
function showDialog(title, body) {
  const dialog = h("dialog.source", { "aria-label": title, onclose: () => dialog.remove() },
    h("div", h("header", h("h2", title), button("close", "Close", () => dialog.close())), body));
  dialog.addEventListener("click", (/** @type {Event} */ event) => event.target === dialog && dialog.close());
  document.body.append(dialog);
  dialog.showModal();
}

/** @param {Citation} citation */
function formatLocation({ source, line, patched_line: patchedLine, arguments: toolArguments }) {
  if (!line) return toolArguments ? `${source} ${JSON.stringify(toolArguments)}` : source;
  return patchedLine ? `${patchedLine} (${source}:${line})` : `${source}:${line}`;
}

/**
 * Shows the source lines around `citation`.
 * @param {Citation} citation
 * @param {() => Promise<CitationStatus[]>} loadQuotes
 */
async function showSourceLines(citation, loadQuotes) {
  const { source, line, quote } = citation;
  const statuses = await loadQuotes().catch(() => []);
  const status = statuses.find((other) => other.source === source && other.line === line && other.quote === quote);
  const lines = status?.around ?? [[line, quote]];
  const rows = lines.map(([number, text]) =>
    h(`div.${number === (status?.now ?? line) ? "quoted" : ""}`, h("span", number), h("code", text)));
  showDialog(formatLocation(citation), [h("div.lines", rows), h("p.soft", QUOTE_STATES[status?.state ?? "recorded"])]);
}

/**
 * Renders a quote, or a table's row under its column names.
 * @param {Citation} citation
 * @param {string} key
 * @param {QuoteOpener} [openQuote]
 */
function renderCitation(citation, key, openQuote) {
  const { cells, quote } = citation;
  const location = formatLocation(citation);
  return h("div.quote",
    openQuote ? button(key, location, () => openQuote(citation), { class: "quiet", title: "Show the source lines" }) : h("b", location),
    cells ? h("dl.cells", cells.map(([name, value]) => h("div", h("dt", name), h("dd", value)))) : h("code", quote));
}

/** @param {SummaryView} view */
function formatRunTitle({ problem }) {
  const [firstLine = ""] = problem.trim().split("\n", 1);
  if (problem === DIAGNOSIS_PROBLEM) return "Diagnosis";
  return firstLine.length > MAX_TITLE_LENGTH ? `${firstLine.slice(0, MAX_TITLE_LENGTH).toWellFormed()}…` : firstLine;
}

/**
 * @param {SummaryView} view
 * @param {boolean} [hasLinks] Whether related runs are links.
 */
function renderRunHeader(view, hasLinks = false) {
  const { problem, run, models, started, parent, follows } = view;
  const title = formatRunTitle(view);
  const renderRelation = (/** @type {string} */ label, /** @type {string | null} */ other) =>
    other && h(hasLinks ? "a" : "span", { href: hasLinks && `#run=${other}` }, `${label} ${other.slice(0, 12)}`);
  const facts = [when(started), models.join(", "), h("code", run.slice(0, 12)), renderRelation("forked from", parent), renderRelation("follows", follows)];
  const isCut = title !== problem.trim() && problem !== DIAGNOSIS_PROBLEM;
  return [
    h("h1", title),
    h("div.facts", facts.map((fact) => fact && h("span", fact)),
      isCut && button("problem", "Show the whole problem", () => showDialog("The problem", h("pre", problem)), { class: "quiet" })),
  ];
}

/** @param {number[]} numbers */
function renderFootnotes(numbers) {
  return numbers.map((number) => h("sup", h("a", { href: `#quote-${number}` }, `[${number}]`)));
}

/**
 * Renders the answer, with its confidence, cost and unverified terms.
 * @param {AnswerView} view
 * @param {boolean} hasFootnotes
 */
function renderVerdict(view, hasFootnotes) {
  const { status, headline, answer, confidence, cost, unverified, caveat, reasons, error, findings } = view;
  const renderPart = (/** @type {LabelledText} */ { label, text }) => h("div.part", h("h3", label), h("p", renderCodeSpans(text)));
  const footnotes = findings.flatMap((finding) => (finding.text === null && hasFootnotes ? finding.footnotes : []));
  return h(`section.card.verdict.${status}`,
    h("h2", headline),
    h("div.metrics",
      confidence !== null && h("span.confidence", h("b", confidence.toFixed(2)), " confidence (a score, not a probability)"),
      h("span.cost", cost)),
    unverified.length > 0 && h("p.unverified", h("b", "Not found in the evidence: "), unverified.map((term) => [h("mark", term), " "])),
    answer && h("div.part", status !== "solved" && h("h3", answer.label),
      h(status === "solved" ? "p.solution" : "p", renderCodeSpans(answer.text), renderFootnotes(footnotes))),
    reasons.map(renderPart),
    error && renderPart({ label: "Error", text: error }),
    caveat && h("p.soft", caveat));
}

/**
 * Renders all that supports or qualifies the answer. Without `openQuote`, quotes are footnotes.
 * @param {AnswerView} view
 * @param {QuoteOpener} [openQuote]
 */
function renderDetails(view, openQuote) {
  const renderSection = (/** @type {string} */ title, /** @type {string} */ container, /** @type {Child[]} */ items) =>
    items.some(Boolean) && h("section.card", { "aria-label": title }, h("h2", title), h(container, items));
  const renderNotes = (/** @type {string} */ title, /** @type {string[]} */ notes) =>
    renderSection(title, "ul.remarks", notes.map((note) => h("li", note)));
  const renderFinding = (/** @type {FindingView} */ { entry, author, text, remarks, quotes, footnotes }) =>
    (text ?? (openQuote && quotes.length > 0)) && h("li",
      text && h("p", renderCodeSpans(text), !openQuote && renderFootnotes(footnotes)),
      text && h("p.soft", [`${author}, entry ${entry}`, ...remarks].join(" · ")),
      openQuote && quotes.map(({ number, citation }) => renderCitation(citation, `evidence${number}`, openQuote)));
  const timeline = view.timeline.map(({ time, text, is_cause: isCause, footnotes }) =>
    h(isCause ? "li.cause" : "li", h("time", time), h("p", renderCodeSpans(text), !openQuote && renderFootnotes(footnotes))));
  const suspects = view.suspects.map(({ component, confidence, cause }) =>
    h("li", h("div.row", h("b", component), h("meter", { value: confidence, "aria-label": `Confidence of ${component}` }), confidence.toFixed(2)),
      h("p.soft", renderCodeSpans(cause))));
  const quotes = openQuote ? [] : view.findings.flatMap((finding) => finding.quotes);
  // On the page, the rounds already show a board that supports no answer.
  const findings = openQuote && view.findings_title === "Board" ? [] : view.findings;
  const mainSections = [
    renderSection(view.findings_title, "ul.findings", findings.map(renderFinding)),
    renderSection("Series", "div.charts", view.charts.map(renderChart)),
    renderSection("Call graph", "div", view.call_graph ? renderCallGraph(view.call_graph) : []),
    renderSection("Quotes", "ol.footnotes", quotes.map(({ number, citation }) => h("li", { id: `quote-${number}` }, renderCitation(citation, "")))),
  ];
  const sideSections = [
    renderNotes("Warnings", view.warnings),
    renderNotes("Failed turns", view.failed_turns),
    renderSection("Timeline", "ol.timeline", timeline),
    renderSection("Other suspects", "ol.suspects", suspects),
    renderNotes("Open questions", view.open_questions),
    renderNotes("Conflicts", view.conflicts),
  ];
  return h("div.details", [mainSections, sideSections].map((sections) => sections.some(Boolean) && h("div", sections)));
}
