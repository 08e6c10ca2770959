// @ts-check
// The page of one run, which it keeps up to date.

const ACTIVE_POLL_MS = 300;
const IDLE_POLL_MS = 3000;

class RunPage {
  /** @type {RunView | null} */
  view = null;
  /** The round that is shown, or `null` for the latest. @type {number | null} */
  round = null;
  /** @type {RunControls | null} */
  #controls = null;
  #name;
  #signal;
  #lastRefresh = Promise.resolve();
  #header = h("div.head");
  #verdict = h("div", { "aria-live": "polite" });
  #details = h("div");
  #openQuote = (/** @type {Citation} */ citation) => showSourceLines(citation, () => call(`runs/${this.view?.run}/quotes`));
  #board = new Board({
    openQuote: this.#openQuote,
    retract: (/** @type {number} */ entry) => this.#controls?.renderRetractButton(entry),
    go: (/** @type {number | null} */ round) => {
      this.round = round;
      return this.refreshView().catch((error) => toast(describeError(error)));
    },
  });

  /**
   * @param {string} name A run id, a prefix of one, or `last`.
   * @param {AbortSignal} signal
   */
  constructor(name, signal) {
    this.#name = encodeURIComponent(name);
    this.#signal = signal;
  }

  watchRun() {
    let lastTime = 0;
    return pollServer(this.#signal, async () => {
      const isActive = this.view?.status === "running" && !document.hidden;
      if (isActive || Date.now() - lastTime >= IDLE_POLL_MS) {
        await this.refreshView();
        lastTime = Date.now();
      }
      return ACTIVE_POLL_MS;
    });
  }

  /** Loads and draws any change. Calls are serialized, so that no record is applied twice. */
  refreshView() {
    const loadView = async () => {
      const { round } = this;
      const query = new URLSearchParams({ after: `${this.#board.story.read}`, version: this.view?.version ?? "" });
      if (round !== null) query.set("round", `${round}`);
      /** @type {RunView | null} */
      const view = await call(`runs/${this.view?.run ?? this.#name}/view?${query}`, { signal: this.#signal });
      if (!view) return;
      view.records.forEach((record) => this.#board.story.add(record));
      this.view = view;
      Object.assign(this.#board, { view, round });
      this.#drawPage(view, round);
    };
    this.#lastRefresh = this.#lastRefresh.then(loadView, loadView);
    return this.#lastRefresh;
  }

  /**
   * @param {RunView} view
   * @param {number | null} round
   */
  #drawPage(view, round) {
    if (!this.#controls) {
      this.#controls = new RunControls(this, view.run);
      const rounds = h("details.board", { open: view.models.length > 0 }, h("summary", "Board and rounds"), this.#board.node);
      content.replaceChildren(h("div.run", h("div.top", this.#header, this.#controls.actions), this.#verdict, this.#details, this.#controls.forms, rounds));
    }
    const answer = round === null ? view.answer : { ...view.answer, headline: `As it stood after round ${round}.` };
    document.title = `${view.status} · ${formatRunTitle(view)}`;
    patch(this.#header, renderRunHeader(view, !place().has("share")));
    patch(this.#verdict, renderVerdict(answer, false));
    patch(this.#details, renderDetails(answer, this.#openQuote));
    this.#controls.drawControls(view);
    this.#board.draw();
  }
}
