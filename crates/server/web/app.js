// The live page: its frame, its routes and the question form.

const alert = h("p.alert", { role: "alert" });
const content = h("div.content", { tabindex: -1 });
let watching = new AbortController();

const say = (text) => (alert.textContent = text);
const place = () => new URLSearchParams(location.hash.slice(1));
const open = (run) => (history.pushState(null, "", `#run=${run}`), route());

function toast(text) {
  const node = h("p.toast", { role: "status" }, text);
  document.querySelector(".toast")?.remove();
  document.body.append(node);
  setTimeout(() => node.remove(), 6000);
}

function askForProblem(teams) {
  const onkeydown = (event) => event.key === "Enter" && (event.ctrlKey || event.metaKey) && form.requestSubmit();
  const problem = h("textarea", { id: "problem", rows: 3, required: true, placeholder: "Why does checkout time out at 02:00?", onkeydown });
  const sources = h("span.choices");
  const offer = () => sources.replaceChildren(...teams[team.selectedIndex].sources.map((name) => h("label", h("input", { type: "checkbox", checked: true, value: name }), name)));
  const team = h("select", { "aria-label": "Team", onchange: offer }, teams.map(({ name }) => h("option", { value: name }, name)));
  const onsubmit = createHandler("start", async () => {
    const chosen = [...sources.querySelectorAll(":checked")].map((box) => box.value);
    const { run, reused } = await call("runs", { body: { problem: problem.value, team: team.value, sources: chosen } });
    if (reused) toast("An earlier run solved the very same inputs, and this is it.");
    open(run);
  });
  const form = h("form.card.start", { onsubmit }, h("h2", h("label", { for: "problem" }, "What should the team find out?")), problem,
    h("div.row", team, sources, h("button.primary", "Investigate")));
  offer();
  return form;
}

async function route() {
  storeTokenFromAddress();
  watching.abort();
  const { signal } = (watching = new AbortController());
  say("");
  document.title = "blackboard";
  content.replaceChildren(h("p.soft", "Loading…"));
  document.documentElement.classList.toggle("shared", place().has("share"));
  if (place().has("run")) return new RunPage(place().get("run"), signal).watchRun();
  await pollServer(signal, async () => {
    const teams = await call("teams", { signal });
    content.replaceChildren(h("div.home", h("div.starts", renderUploadForm(teams), askForProblem(teams)), renderRunList(signal)));
    return Infinity;
  });
}

function switchTheme() {
  const isDark = (localStorage.theme ?? (matchMedia("(prefers-color-scheme: dark)").matches && "dark")) === "dark";
  document.documentElement.dataset.theme = localStorage.theme = isDark ? "light" : "dark";
}

document.documentElement.dataset.theme = localStorage.theme ?? "";
document.body.append(
  h("nav.row", { "aria-label": "Site" },
    h("b.brand", "blackboard"), h("a.button", { href: "#" }, "All runs"), button("theme", "◐", switchTheme, { class: "quiet", "aria-label": "Switch between light and dark" })),
  alert, h("main", content));
addEventListener("hashchange", () => route());
addEventListener("storage", ({ key }) => key === "token" && route());
route();
