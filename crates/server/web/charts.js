// The evidence graph, and spending over time.

const WIDTH = 300;

/** One row for each round. `stateOf` gives an entry's class, and `show` brings one into view. */
function evidenceGraph(story, entries, outcome, stateOf, show) {
  const rows = [];
  for (const round of Map.groupBy(entries, (entry) => entry.round).values()) {
    for (let at = 0; at < round.length; at += 6) rows.push(round.slice(at, at + 6));
  }
  const places = new Map();
  rows.forEach((row, y) =>
    row.forEach((entry, x) => {
      // Odd rows are set off, so that a link past a row does not run through it.
      const across = (WIDTH - 60) * ((x + 0.5) / row.length) + 20 + (y % 2) * 20;
      places.set(entry.id, [across, 20 + y * 58]);
    }),
  );
  const hasAnswer = outcome.entries.some((id) => places.has(id));
  if (hasAnswer) places.set("answer", [WIDTH / 2, 20 + rows.length * 58]);

  const link = (kind, from) => (to) => {
    if (!places.has(to)) return null;
    const [[x1, y1], [x2, y2]] = [places.get(from), places.get(to)];
    const middle = y1 === y2 ? y1 + 34 : (y1 + y2) / 2;
    return svg("path", { class: `link ${kind}`, d: `M${x1} ${y1}C${x1} ${middle} ${x2} ${middle} ${x2} ${y2}` });
  };
  const links = entries.map(({ id, rests_on = [], contradicts = [], revises, check }) => [
    rests_on.map(link("supports", id)),
    contradicts.map(link("opposes", id)),
    check?.of.map(link(check.passed ? "supports" : "opposes", id)),
    link("revises", id)(revises),
  ]);
  const nodes = entries.map((entry) => {
    const [x, y] = places.get(entry.id);
    const label = `Entry ${entry.id}, by ${entry.author}`;
    const attributes = {
      class: `node ${story.hue(entry.author)} ${stateOf(entry)}`,
      role: "button", tabindex: 0, "aria-label": label, "data-key": `node${entry.id}`,
      onclick: () => show(entry.id),
      onkeydown: (event) => ["Enter", " "].includes(event.key) && (event.preventDefault(), show(entry.id)),
    };
    return svg("g", attributes, svg("title", {}, label), svg("circle", { cx: x, cy: y, r: 14 }), svg("text", { x, y: y + 4 }, entry.id));
  });
  const [x, y] = places.get("answer") ?? [];
  const answer = hasAnswer && svg("g", { class: `answer ${outcome.status}` },
    svg("rect", { x: x - 46, y: y - 13, width: 92, height: 26, rx: 13 }),
    svg("text", { x, y: y + 4 }, outcome.solution ? "solution" : "candidate"));
  const height = (rows.length + hasAnswer) * 58 - 8;
  return svg("svg", { viewBox: `0 0 ${WIDTH} ${height}`, class: "graph", role: "group", "aria-label": "Evidence graph" },
    links, hasAnswer && outcome.entries.map(link("supports", "answer")), nodes, answer);
}

/** A running total as steps. */
function spendingChart(points, field, format) {
  const [start, end] = [points[0], points.at(-1)];
  const x = (point) => ((point.time - start.time) / (end.time - start.time || 1)) * (WIDTH - 2) + 1;
  const y = (point) => 72 - (point[field] / (end[field] || 1)) * 54;
  const steps = points.map((point) => `H${x(point).toFixed(1)}V${y(point).toFixed(1)}`).join("");
  const [total, time] = [format(end[field]), span((end.time - start.time) / 1000)];
  return svg("svg", { viewBox: `0 0 ${WIDTH} 90`, class: "chart", role: "img", "aria-label": `${total} in ${time}` },
    svg("path", { class: "area", d: `M1 72${steps}V72Z` }),
    svg("path", { class: "line", d: `M1 72${steps}` }),
    svg("text", { x: WIDTH, y: 11, class: "end" }, total),
    svg("text", { x: 0, y: 87 }, "start"),
    svg("text", { x: WIDTH, y: 87, class: "end" }, time));
}
