// @ts-check
// The list of runs, with search, a status filter and paging.

const PAGE_SIZE = 25;
const LIST_POLL_MS = 3000;

/** @param {RunSummary} summary */
function renderRunItem({ run, status, title, answer, started }) {
  // Every diagnosis has the same problem, so its cause identifies it.
  const [heading, detail] = title === DIAGNOSIS_PROBLEM ? [answer || "Diagnosis", ""] : [title, answer];
  return h("li", h("a", { href: `#run=${run}`, "data-key": run },
    pill(status), h("span", h("span.title", heading), detail && h("span.soft", detail)), h("span.soft", when(started))));
}

/** @param {AbortSignal} signal */
function renderRunList(signal) {
  /** The last run of each page before the current one. @type {string[]} */
  let cursors = [];
  const [list, pager] = [h("ul.runs"), h("div.row")];
  const search = h("input", { type: "search", "aria-label": "Search runs", placeholder: "Search problems and answers" });
  const statuses = ["solved", "unsolved", "interrupted", "running"];
  const status = h("select", { "aria-label": "Status" }, h("option", { value: "" }, "Any status"), statuses.map((name) => h("option", name)));

  const buildQuery = () => {
    const parameters = { limit: `${PAGE_SIZE + 1}`, search: search.value, status: status.value, before: cursors.at(-1) };
    return `${new URLSearchParams(Object.entries(parameters).filter(([, value]) => value))}`;
  };
  const loadPage = async () => {
    const query = buildQuery();
    /** @type {RunSummary[]} */
    const runs = await call(`runs?${query}`, { signal });
    if (query !== buildQuery()) return;
    const emptyText = search.value || status.value ? "No run matches." : "No runs yet.";
    patch(list, runs.length > 0 ? runs.slice(0, PAGE_SIZE).map(renderRunItem) : h("li.soft", emptyText));
    const lastRun = runs.length > PAGE_SIZE && runs[PAGE_SIZE - 1]?.run;
    patch(pager,
      cursors.length > 0 && button("newer", "Newer", () => showPage(cursors.slice(0, -1))),
      lastRun && button("older", "Older", () => showPage([...cursors, lastRun]), { "data-run": lastRun }));
  };
  const showPage = (/** @type {string[]} */ newCursors) => {
    cursors = newCursors;
    loadPage().catch((error) => signal.aborted || toast(describeError(error)));
  };

  pollServer(signal, async () => {
    if (!document.hidden) await loadPage();
    return LIST_POLL_MS;
  });
  return h("section.history", h("div.row", { oninput: () => showPage([]) }, h("h2", "Runs"), search, status), list, pager);
}
