// @ts-check
// Draws the series behind a finding, and the call graph.

const PLOT = { left: 4, top: 18, width: 312, height: 78 };
const GRAPH_NODE = { width: 150, height: 28, columnGap: 46, rowGap: 12, maxLabelLength: 21 };

/** @param {ChartView} chart */
function renderChart(chart) {
  const { left, top, width, height } = PLOT;
  const toX = (/** @type {number} */ fraction) => left + Math.min(1, Math.max(0, fraction)) * width;
  const toY = (/** @type {number} */ fraction) => top + (1 - fraction) * height;
  const [start, onset, end] = chart.time_labels;
  const [onsetX, bottom] = [toX(chart.onset), toY(0)];
  const points = chart.points.map(([x, y]) => `${toX(x).toFixed(1)},${toY(y).toFixed(1)}`);
  const description = `${chart.title}: up to ${chart.max_label}, from ${onset}`;
  return h(`figure.series.${chart.is_cause ? "cause" : ""}`,
    h("figcaption", chart.title),
    svg("svg", { viewBox: "0 0 320 114", role: "img", "aria-label": description },
      svg("rect", { class: "incident", x: onsetX, y: top, width: toX(1) - onsetX, height }),
      svg("path", { class: "axis", d: `M${left} ${bottom}h${width}` }),
      chart.baseline !== null && svg("path", { class: "baseline", d: `M${left} ${toY(chart.baseline)}h${width}` }),
      svg("path", { class: "onset", d: `M${onsetX} ${top}v${height}` }),
      svg("polyline", { points: points.join(" ") }),
      svg("text", { x: left, y: 11 }, `peak ${chart.max_label}`),
      svg("text", { x: left, y: 110 }, start),
      svg("text", { x: toX(1), y: 110, class: "end" }, end)),
    h("p.key", h("span.onset", `onset ${onset}`), chart.baseline_label && h("span.baseline", `baseline ${chart.baseline_label}`)));
}

/** @param {CallGraph} graph */
function renderCallGraph({ columns, edges, omitted_count: omittedCount }) {
  const { width, height, columnGap, rowGap, maxLabelLength } = GRAPH_NODE;
  const rowCount = Math.max(...columns.map((column) => column.length));
  const nodes = columns.flatMap((column, columnIndex) => column.map((node, rowIndex) => ({
    ...node,
    x: 1 + columnIndex * (width + columnGap),
    y: 1 + (rowIndex + (rowCount - column.length) / 2) * (height + rowGap),
  })));
  const renderEdge = (/** @type {[string, string]} */ names) => {
    const [caller, callee] = names.map((name) => nodes.find((node) => node.name === name));
    if (!caller || !callee) return null;
    const [x1, y1, x2, y2] = [caller.x + width, caller.y + height / 2, callee.x, callee.y + height / 2];
    const isAffected = caller.role === "victim" && callee.role !== "other";
    const curve = `M${x1} ${y1}C${x1 + 28} ${y1} ${x2 - 28} ${y2} ${x2} ${y2}m-6 -4l6 4l-6 4`;
    return svg("path", { class: isAffected ? "affected" : "", d: curve });
  };
  const renderNode = (/** @type {(typeof nodes)[number]} */ { name, role, x, y }) =>
    svg("g", { class: role },
      svg("title", {}, role === "other" ? name : `${name} (${role})`),
      svg("rect", { x, y, width, height, rx: 6 }),
      svg("text", { x: x + width / 2, y: y + 18 }, name.length > maxLabelLength ? `${name.slice(0, maxLabelLength - 1)}…` : name));
  const size = { width: columns.length * (width + columnGap) - columnGap + 2, height: rowCount * (height + rowGap) };
  const description = edges.map(([caller, callee]) => `${caller} calls ${callee}`).join("; ");
  return [
    h("div.scroll", { tabindex: 0 },
      svg("svg", { class: "calls", ...size, viewBox: `0 0 ${size.width} ${size.height}`, role: "img", "aria-label": description },
        edges.map(renderEdge), nodes.map(renderNode))),
    h("p.soft", h("span.badge.bad", "cause"), " ", h("span.badge.warn", "victim"), " An arrow leads from a component to one that it depends on.",
      omittedCount > 0 && ` ${count(omittedCount, "other component")} omitted.`),
  ];
}
