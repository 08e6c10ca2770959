// One run on the page: its rounds and its evidence, as of any round.

const KINDS = { objected: "objection", overruled: "overruled", proposed: "put to the checkers", asked: "question", hinted: "hint" };
const RECENT_ROUND_COUNT = 20;

class Board {
  story = new Story();
  view = null;
  /** The round that is shown; null for the latest. */
  round = null;
  #showsAllRounds = false;
  #parts = Object.fromEntries(["steps", "rounds", "insight"].map((name) => [name, h(`div.${name}`)]));

  /** `host.openQuote` shows the source lines. A live page also has `go` and `retract`. */
  constructor(host) {
    this.host = host;
    const { steps, rounds, insight } = this.#parts;
    steps.addEventListener("keydown", async ({ key }) => {
      const to = this.shown + ({ ArrowLeft: -1, ArrowRight: 1 }[key] ?? NaN);
      if (to >= 0 && to <= this.last) await this.go(to), find(`step${to}`)?.focus();
    });
    this.node = h("div.columns", h("div", steps, rounds), insight);
  }

  get last() { return this.view.rounds; }
  get shown() { return this.round ?? this.last; }
  get outcome() { return this.view.outcome; }

  go(round) {
    return this.host.go(round === this.last ? null : round);
  }

  draw() {
    if (!this.view) return;
    const { steps, rounds, insight } = this.#parts;
    patch(steps, this.host.go && this.last > 0 && !this.view.is_witness && this.#steps());
    const visible = [...this.story.rounds.keys()].filter((at) => this.story.rounds[at] && at <= (this.round ?? Infinity));
    const hiddenCount = this.#showsAllRounds ? 0 : Math.max(0, visible.length - RECENT_ROUND_COUNT);
    const earlier = hiddenCount > 0 && button("earlier", `Show ${count(hiddenCount, "earlier round")}`, () => this.#showAllRounds());
    patch(rounds, earlier, visible.slice(hiddenCount).map((at) => this.#round(at)));
    patch(insight, this.#confidence(), this.#graph(visible[hiddenCount]), this.#spending());
  }

  #showAllRounds() {
    this.#showsAllRounds = true;
    this.draw();
  }

  #fate(entry) {
    return entry.fate?.round <= (this.round ?? Infinity) ? entry.fate : null;
  }

  #state = (entry) => {
    if (this.#fate(entry)) return "fallen";
    return this.outcome.board.undermined.includes(entry.id) ? "undermined" : "standing";
  };

  #show = (id) => {
    if (!find(`entry${id}`)) this.#showAllRounds();
    find(`entry${id}`)?.scrollIntoView({ block: "center" });
    find(`entry${id}`)?.focus({ preventScroll: true });
  };

  #link = (id) => h("button.ref", { type: "button", "aria-label": `Entry ${id}`, onclick: () => this.#show(id) }, `#${id}`);
  #name = (name) => h(`b.name.${this.story.hue(name)}`, name);

  #steps() {
    const step = (_, at) => button(`step${at}`, at, () => this.go(at), { "aria-pressed": `${at === this.shown}`, "aria-label": `After round ${at}`, tabindex: at === this.shown ? 0 : -1 });
    return h("div.stepper", { role: "toolbar", "aria-label": "Step through the rounds" }, h("span.soft", "After round"), Array.from({ length: this.last + 1 }, (_, at) => (at % this.last === 0 || Math.abs(at - this.shown) <= 4) && step(_, at)));
  }

  #round(number) {
    const { selection, entries, notes, steers } = this.story.rounds[number];
    const isOpen = this.view.status === "running" && number === this.story.rounds.length - 1;
    const atWork = isOpen ? [...this.story.atWork] : [];
    if (!isOpen && !selection && entries.length + notes.length + steers.length === 0) return null;
    const note = ({ who, text, isBad }) => h(`li.${isBad ? "bad" : ""}`, h("b", who), " ", text);
    return h("section.round",
      h("h3", number ? `Round ${number}` : "Before the first round"),
      selection && h("p.control", "Control chose ", selection.activate.length ? selection.activate.map((name, at) => [at > 0 && ", ", this.#name(name)]) : "no one", " ", selection.why && h("q", selection.why)),
      h("div.cards", entries.map((entry) => this.#entry(entry)),
        atWork.map((name) => h(`div.card.working.${this.story.hue(name)}`, this.#name(name), " is at work"))),
      notes.length > 0 && h("ul.notes", notes.map(note)),
      steers.length > 0 && h("div.cards", steers.map((entry) => this.#entry(entry))));
  }

  #entry(entry) {
    const { id, author, kind, check, cites = [] } = entry;
    const [state, fate, { score, board, solution, open_questions = [] }] = [this.#state(entry), this.#fate(entry), this.outcome];
    const badges = [
      [KINDS[kind], kind === "objected" || kind === "overruled" ? "warn" : ""],
      [open_questions.includes(id) && "open", "warn"],
      [check && (check.passed ? "check passed" : "check failed"), check?.passed ? "good" : "bad"],
      [board.cited.includes(id) && (solution ? "in the answer" : "in the candidate"), solution ? "good" : ""],
      [score?.links.length > 1 && score.links[0].entry === id && "weakest link", "warn"],
      [state === "undermined" && "undermined", "bad"],
      [fate?.label, ""],
    ];
    const links = [["Revises", entry.revises && [entry.revises]], ["Rests on", entry.rests_on], ["Contradicts", entry.contradicts], ["Answers", entry.answers], ["About", entry.about]];
    const finding = entry.finding !== undefined && (typeof entry.finding === "string" ? entry.finding : JSON.stringify(entry.finding));
    return h(`article.card.entry.${state}.${kind}.${this.story.hue(author)}`, { "data-key": `entry${id}`, tabindex: -1 },
      h("header", this.#name(author), h("span.soft", `#${id}`), badges.map(([label, tone]) => label && h(`span.badge.${tone}`, label))),
      h("p.text", renderCodeSpans(entry.content)),
      finding && finding !== entry.content && h("p", h("b", "Finding: "), finding),
      entry.reason && h("p.soft", `Why: ${entry.reason}`),
      cites.map((cite, at) => renderCitation(cite, `quote${id}-${at}`, this.host.openQuote)),
      fate?.text && h("p.soft", fate.text, " ", fate.into && this.#link(fate.into)),
      h("footer",
        entry.confidence !== undefined && h("span", `Confidence ${entry.confidence}`),
        links.map(([label, ids]) => ids && h("span", label, ids.map((id) => [" ", this.#link(id)]))),
        !fate && !entry.question && author !== "critic" && check?.passed !== false && this.host.retract?.(id)));
  }

  #confidence() {
    const { score, conflicts } = this.outcome;
    if (!score && conflicts.length === 0) return null;
    const row = (link, at) => h("li", h("span", this.#link(link.entry), " ", link.scope, at === 0 && score.links.length > 1 && h("span.badge.warn", "weakest link")),
      h("meter", { value: link.confidence, "aria-label": `Confidence of ${link.scope}` }), link.confidence.toFixed(2));
    return h("section.card", h("h2", "Confidence"),
      score && [h("p.figure", score.confidence.toFixed(2), h("span.soft", " a score, not a probability")), h("ul.links", score.links.map(row))],
      conflicts.map(({ entries, reason }) => h("p.bad", "Conflict: ", reason, entries.map((id) => [" ", this.#link(id)]))));
  }

  #graph(firstRound) {
    const isShown = (entry) => ["added", "revised", "hinted"].includes(entry.kind) && entry.round >= firstRound && entry.round <= this.shown;
    const entries = [...this.story.entries.values()].filter(isShown);
    return entries.length > 0 && h("section.card", h("h2", "Links between entries"),
      evidenceGraph(this.story, entries, this.outcome, this.#state, this.#show),
      h("p.key", h("span.supports", "rests on"), h("span.opposes", "contradicts"), h("span.revises", "revises")));
  }

  #spending() {
    const { points, calls } = this.view.spending;
    return points.length > 1 && h("section.card", h("h2", "Spent"), h("p.soft", calls),
      spendingChart(points, "tokens", (tokens) => count(tokens, "token")),
      points.at(-1).usd > 0 && spendingChart(points, "usd", dollars));
  }
}
