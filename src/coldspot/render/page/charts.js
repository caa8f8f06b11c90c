"use strict";

const data = JSON.parse(document.getElementById("data").textContent);
const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);
const column = (rows, key) => rows.map((row) => row[key]);
const dotted = (x) => ({
  type: "line", x0: x, x1: x, y0: 0, y1: 1, layer: "below", line: { color: colour("soft"), width: 1, dash: "dot" },
});

// A chart is one or two panels over one x axis, each with a heading.
function draw(element, traces, { headings, x, upper, lower, labels = [], ...layout }) {
  const axis = { gridcolor: colour("rule"), zeroline: false, fixedrange: true, automargin: true, ticklabelstandoff: 5 };
  const y = { ...axis, rangemode: "tozero", nticks: 4 };
  const annotations = headings.map((text, panel) => ({
    text: `<b>${text}</b>`, font: { color: colour("ink") }, showarrow: false,
    xref: "paper", x: 0, xanchor: "left", yref: "paper", y: [1, 0.43][panel], yanchor: "bottom",
  }));
  const single = headings.length === 1;
  element.classList.toggle("single", single);
  Plotly.react(element, traces, {
    xaxis: { ...axis, showgrid: false, anchor: single ? "y" : "y2", ...x },
    yaxis: { ...y, domain: [single ? 0 : 0.57, 1], ...upper },
    yaxis2: { ...y, domain: [0, 0.43], ...lower },
    margin: { t: 30, r: 4, b: 24, l: 40 },
    font: { family: getComputedStyle(element).fontFamily, size: 12, color: colour("soft") },
    hoverlabel: { align: "left", bgcolor: colour("card"), bordercolor: colour("soft"), font: { color: colour("ink") } },
    paper_bgcolor: "transparent", plot_bgcolor: "transparent", showlegend: false,
    annotations: [...annotations, ...labels], ...layout,
  }, { displayModeBar: false, responsive: true });
}

function drawConversation(element) {
  const calls = data.conversations[element.dataset.conversation];
  const height = (parts) => parts[0] + parts[1] + parts[2];
  const top = Math.max(1, ...calls.flatMap((call) => [height(call.billed), height(call.repaired)]));
  const stack = (key, yaxis) => ["read", "written", "uncached"].map((name, part) => ({
    type: "bar", yaxis, x: column(calls, "position"), y: calls.map((call) => call[key][part]),
    marker: { color: colour(name), line: { width: 0 } },
    hovertext: column(calls, `${key}Hover`), hoverinfo: "text",
  }));
  const broken = calls.filter((call) => call.broke);
  const breaks = {
    type: "scatter", mode: "markers",
    x: column(broken, "position"), y: broken.map((call) => height(call.billed) + 0.07 * top),
    marker: { symbol: "triangle-down", size: 8, color: colour("ink") }, cliponaxis: false,
    hovertext: column(broken, "billedHover"), hoverinfo: "text",
  };
  // A pause that did no harm is only a tick: a long session has dozens.
  const pauses = calls.filter((call) => call.pause).map(({ position, broke }) => ({
    ...dotted(position - 0.5), yref: "y domain", y0: broke ? 0 : 0.94,
  }));
  const tokens = { range: [0, 1.14 * top], tickformat: "~s" };
  const fixed = calls.some((call) => String(call.repaired) !== String(call.billed));
  draw(element, [...stack("billed", "y"), ...(fixed ? stack("repaired", "y2") : []), breaks], {
    headings: ["Input tokens as billed", ...(fixed ? ["Once fixed"] : [])],
    x: { dtick: calls.length < 12 ? 1 : undefined, range: [calls[0].position - 0.6, calls.at(-1).position + 0.6] },
    upper: tokens, lower: tokens,
    barmode: "stack", bargap: calls.length > 80 ? 0 : 0.18, shapes: pauses,
  });
}

function drawPeriods(element) {
  const { periods, periodSeconds, onsets } = data;
  const shared = { x: column(periods, "start"), hovertext: column(periods, "hover"), hoverinfo: "text" };
  const bars = (key, name) => ({
    ...shared, type: "bar", yaxis: "y2", y: column(periods, key), width: 850 * periodSeconds,
    marker: { color: colour(name), line: { width: 0 } },
  });
  const largest = Math.max(...column(periods, "cost"));
  const hitRate = {
    ...shared, type: "scatter", mode: "lines+markers", y: column(periods, "hitRate"), cliponaxis: false,
    line: { color: colour("read"), width: 1.5 }, marker: { color: colour("read"), size: 6 },
  };
  draw(element, [hitRate, bars("cost", "uncached"), bars("lost", "written")], {
    headings: ["Hit rate", "Dollars"],
    x: { type: "date", nticks: Math.min(periods.length + 1, Math.floor(element.clientWidth / 100)) + 1, tickangle: 0 },
    upper: { range: [0, 1.05], tickformat: ".0%" },
    lower: { tickprefix: "$", tickformat: largest >= 0.04 && largest < 4 ? ".2f" : ",~r" },
    barmode: "overlay",
    shapes: onsets.map(({ start }) => ({ ...dotted(start), yref: "paper" })),
    labels: onsets.map(({ start, label }) => ({
      text: label, x: start, y: 1, yref: "paper", yanchor: "bottom", showarrow: false,
    })),
  });
}

// A closed conversation is drawn when it is opened: only then does it have a width.
function drawOpen() {
  document.querySelectorAll("details[open] .chart").forEach(drawConversation);
  document.querySelectorAll("#periods").forEach(drawPeriods);
}

document.addEventListener("toggle", drawOpen, true);
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", drawOpen);
drawOpen();
