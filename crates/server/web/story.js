// Sorts a run's records into rounds for display. What they mean for the answer comes from the server.

const ROLES = ["user", "control", "critic", "planner", "resolver"];
const HUES = 8;

class Story {
  /** Each entry, with its `kind` and, once it has left the board, its `fate`. */
  entries = new Map();
  rounds = [];
  atWork = new Set();
  read = 0;
  #authors = [];

  hue(name) {
    if (ROLES.includes(name)) return "role";
    if (!this.#authors.includes(name)) this.#authors.push(name);
    return `hue${this.#authors.indexOf(name) % HUES}`;
  }

  add(record) {
    this.read += 1;
    this.#follow(record);
    const round = () => (this.rounds[record.round] ??= { entries: [], notes: [], steers: [] });
    if (record.entry) {
      const entry = { ...record.entry, kind: record.event, reason: record.reason };
      this.entries.set(entry.id, entry);
      this.hue(entry.author);
      round()[record.event === "hinted" ? "steers" : "entries"].push(entry);
    }
    if (record.event === "called") round();
    if (record.event === "selected") round().selection = record.selection;
    const note = noteOf(record);
    if (note) round().notes.push(note);
    const [id, fate] = fateOf(record) ?? [];
    const fallen = this.entries.get(id);
    if (fallen) fallen.fate ??= { ...fate, round: record.round };
  }

  #follow({ event, actor }) {
    if (event === "called") this.atWork.add(actor);
    else if (["closed", "ended", "resumed", "deferred", "forked"].includes(event)) this.atWork.clear();
    else this.atWork.delete(actor);
  }
}

function fateOf({ event, id, entry, author, reason }) {
  if (event === "revised") return [entry.revises, { label: "revised", text: `Revised by ${entry.author} as`, into: entry.id }];
  if (event === "retracted") return [id, { label: "retracted", text: `Retracted by ${author}: ${reason}` }];
  if (event === "withdrawn") return [id, { label: "retracted", text: "Retracted by the user." }];
  if (event !== "cleaned") return null;
  if (reason.repeats) return [id, { label: "repeat", text: "It repeats", into: reason.repeats }];
  if (reason === "no_room") return [id, { label: "set aside", text: "The board outgrew a model's window." }];
  return [id, { label: "superseded" }];
}

function noteOf(record) {
  const { event, author, actor, reason } = record;
  const say = (who, text, isBad) => ({ who, text, isBad });
  switch (event) {
    case "formed":
      return say("recruiter", `formed the team: ${record.roster.map((one) => one.name).join(", ")}`);
    case "used":
      return say(actor, `called ${record.call.name} ${JSON.stringify(record.call.arguments)}`, record.result.is_error);
    case "retracted":
      return say(author, `retracted #${record.id}: ${reason}`);
    case "withdrawn":
      return say("user", `retracted #${record.id}`);
    case "abstained":
      return say(author, `abstained: ${reason}`);
    case "failed":
      return say(author, `failed: ${reason}`, true);
    case "spent":
      return say(author, `was turned away: ${reason}`, true);
    case "faulted":
      return say(actor, `met a fault: ${record.fault.message}`, true);
    case "spared":
      return say("cleaner", `may not remove #${record.id}: ${reason}`);
    case "noticed":
      return say("note", record.notice);
    case "forked":
      return say("user", `forked this run from ${record.from.slice(0, 12)}`);
    case "deferred":
      return say("worker", `handed the run back: ${record.error}`, true);
    case "resumed":
      return say("note", "the run was resumed");
    case "judged":
      return record.verdict.kind === "solved" && say("critic", "proposed a solution");
  }
}
