// The report: one run, from the data in this file.

const data = JSON.parse(document.getElementById("run").textContent);
const board = data.quotes && new Board({ openQuote: (cite) => showSourceLines(cite, async () => data.quotes) });
if (board) {
  data.view.records.forEach((record) => board.story.add(record));
  board.view = data.view;
  board.draw();
}
document.title = formatRunTitle(data.view);
document.body.append(h("main", h("div.run",
  h("div.head", renderRunHeader(data.view)), renderVerdict(data.view.answer, true), renderDetails(data.view.answer),
  board && [h("h2", "Transcript"), board.node],
  h("p.soft", "The ledger's last hash is ", h("code", data.view.head), "."))));
