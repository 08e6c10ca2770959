// @ts-check
// The buttons and forms that change, share or follow up on a run.

/**
 * Creates a text field whose content survives a reload and a restart of the server.
 * @param {string} key
 * @param {string} label
 * @param {string} placeholder
 */
function createDraftField(key, label, placeholder) {
  const oninput = () => sessionStorage.setItem(key, field.value);
  const field = h("input", { "aria-label": label, placeholder, required: true, autocomplete: "off", oninput });
  field.value = sessionStorage.getItem(key) ?? "";
  const clearDraft = () => {
    field.value = "";
    sessionStorage.removeItem(key);
  };
  return { field, clearDraft };
}

class RunControls {
  actions = h("div.actions");
  #waiting = h("ul.waiting", { "aria-live": "polite" });
  #hintButtons = h("span.row");
  #page;
  #askForm;
  #hintForm;
  #forkWithHint;

  /**
   * @param {RunPage} page
   * @param {string} run
   */
  constructor(page, run) {
    this.#page = page;
    const question = createDraftField(`question:${run}`, "Question", "Ask a follow-up question");
    const askQuestion = createHandler("start", async () => {
      const accepted = await call(`runs/${run}/ask`, { body: { question: question.field.value } });
      question.clearDraft();
      open(accepted.run);
    });
    this.#askForm = h("form.steer", { onsubmit: askQuestion }, question.field, h("button.primary", "Ask"));

    const hint = createDraftField(`hint:${run}`, "Hint", "Tell the team what you know");
    // Enter never forks, because a fork is a new paid run.
    const postHint = createHandler("hint", async () => {
      if (!page.view?.accepts_hints) return toast("The run has ended, so the hint was not posted. You can fork with it.");
      await call(`runs/${run}/hints`, { body: { hint: hint.field.value } });
      hint.clearDraft();
      return page.refreshView();
    });
    this.#forkWithHint = createHandler("start", async () => {
      if (hint.field.reportValidity()) await this.#forkRun({ hints: [hint.field.value] }).then(hint.clearDraft);
    });
    this.#hintForm = h("form.steer", { onsubmit: postHint }, hint.field, this.#hintButtons);
    this.forms = h("section.steering", this.#waiting, this.#askForm, this.#hintForm);
  }

  /**
   * @param {string} action
   * @param {object} [body]
   */
  #postAction(action, body = {}) {
    return call(`runs/${this.#page.view?.run}/${action}`, { body });
  }

  /** @param {object} change */
  async #forkRun(change) {
    open((await this.#postAction("fork", { round: this.#page.round ?? undefined, ...change })).run);
  }

  async #copyLink() {
    const { run, token } = await this.#postAction("shares");
    const link = `${location.origin}${location.pathname}#run=${run}&share=${token}`;
    // The clipboard needs HTTPS or localhost, so the link is also shown.
    const isCopied = await navigator.clipboard?.writeText(link).then(() => true, () => false);
    const field = h("input", { readonly: true, value: link, "aria-label": "Link" });
    showDialog(isCopied ? "Link copied" : "Copy this link", [field, h("p.soft", "Whoever has it can read this run and the lines around its quotes, until you revoke it.")]);
    field.select();
    await this.#page.refreshView();
  }

  /** @param {"html" | "markdown"} format */
  async #saveReport(format) {
    const run = this.#page.view?.run ?? "";
    const href = URL.createObjectURL(await (await request(`runs/${run}/report?format=${format}`)).blob());
    h("a", { href, download: `run-${run.slice(0, 12)}.${format === "html" ? "html" : "md"}` }).click();
  }

  /** @param {number} entry */
  renderRetractButton(entry) {
    const { view, round } = this.#page;
    if (!view?.team || view.is_witness) return null;
    const retractEntry = createHandler(`retract${entry}`, () => this.#postAction("retractions", { entry }).then(() => this.#page.refreshView()));
    const forkWithout = createHandler("start", () => this.#forkRun({ retract: [entry] }));
    return view.accepts_hints && round === null
      ? !view.waiting.includes(`retract #${entry}`) && button(`retract${entry}`, "Retract", retractEntry, { class: "quiet" })
      : button(`fork${entry}`, "Fork without", forkWithout, { class: "quiet" });
  }

  /** @param {RunView} view */
  drawControls(view) {
    const { run, team, status, waiting } = view;
    const [isRunning, isOwner] = [status === "running", !place().has("share")];
    const renderAction = (/** @type {string} */ label, /** @type {() => Promise<unknown>} */ action) =>
      button(label, label, createHandler(label, action));
    const refreshView = () => this.#page.refreshView();
    patch(this.actions,
      team && isRunning && renderAction("Cancel", () => this.#postAction("cancel").then(refreshView)),
      team && !isRunning && view.can_resume && renderAction("Resume", async () => {
        const accepted = await this.#postAction("resume");
        return accepted.run === run ? refreshView() : open(accepted.run);
      }),
      isOwner && renderAction("Copy link", () => this.#copyLink()),
      isOwner && view.is_shared && renderAction("Revoke links", () => call(`runs/${run}/shares`, { method: "DELETE" }).then(refreshView)),
      renderAction("Save report", () => this.#saveReport("html")),
      renderAction("Markdown", () => this.#saveReport("markdown")));
    patch(this.#waiting, waiting.map((text) => h("li", h("b", `Waits for the ${isRunning ? "next round" : "resume"}: `), text)));
    patch(this.#hintButtons,
      view.accepts_hints && h("button.primary", "Post hint"),
      (!isRunning || this.#page.round !== null) && button("fork", "Fork with hint", this.#forkWithHint));
    this.#askForm.hidden = !team || isRunning;
    this.#hintForm.hidden = !team || view.is_witness;
  }
}
