// The map: rows that are alike lie together. A region of it can be selected, and then filters the list and the grid.

import { keysFor } from "#page/actions.js";
import { isDecided } from "#page/answers.js";
import { data, givenLabel, MAP_STEPS, MEANINGS } from "#page/audit.js";
import { button, byId, clamp, colour, count, counted, element, note, paragraph, penFor } from "#page/elements.js";
import { candidateRows, GROUPS, isInRegion, matchingRows, setFilters, showRows } from "#page/filters.js";
import { labelElement, shortName } from "#page/names.js";
import { place } from "#page/place.js";
import { idLine, preview, verdictLine } from "#page/rows.js";
import { enlargeable } from "#page/viewer.js";

const PADDING = 14;
const REACH = 12; // how near, in pixels, the pointer must come to a dot
const PREVIEWS = 12;
const KEY_STEP = MAP_STEPS / 40;
const BACKGROUND_DOTS = "#cfd5de";
const DECIDED_DOTS = "#0e9fd8";

let width = 1;
let height = 1;
let dragStart = null;
let colouredRows = [];
let painted = { rows: [], decided: 0, canvas: null }; // the last picture, which moving a region leaves as it was

const toPixels = (steps, extent) => PADDING + (steps / MAP_STEPS) * (extent - 2 * PADDING);
const toSteps = (pixels, extent) => clamp(((pixels - PADDING) / (extent - 2 * PADDING)) * MAP_STEPS, 0, MAP_STEPS);
const pixelX = (row) => toPixels(data.x[row], width);
const pixelY = (row) => toPixels(data.y[row], height);

function paintDots(pen, rows, fill, side) {
  pen.fillStyle = fill;
  for (const row of rows)
    if (data.x[row] >= 0)
      pen.fillRect(Math.round(pixelX(row) - side / 2), Math.round(pixelY(row) - side / 2), side, side);
}

/** Each class's name at its most typical row, unless another name is already there. */
function paintNames(pen) {
  Object.assign(pen, {
    font: "600 13px system-ui, sans-serif",
    textAlign: "center",
    lineWidth: 4,
    lineJoin: "round",
  });
  Object.assign(pen, { globalAlpha: 1, fillStyle: colour("ink"), strokeStyle: "#fff" });
  const taken = [];
  data.typical.forEach(([row], number) => {
    if (row === undefined) return;
    const name = shortName(data.classes[number]);
    const half = pen.measureText(name).width / 2 + 4;
    const [x, y] = [clamp(pixelX(row), half, width - half), pixelY(row)];
    if (taken.some((other) => Math.abs(other.x - x) < other.half + half && Math.abs(other.y - y) < 17)) return;
    taken.push({ x, y, half });
    pen.strokeText(name, x, y);
    pen.fillText(name, x, y);
  });
}

function paint(canvas) {
  const pen = penFor(canvas);
  width = canvas.clientWidth;
  height = canvas.clientHeight;
  const { rows, canvas: earlier } = painted;
  const hasSameRows = rows.length === colouredRows.length && rows.every((row, index) => row === colouredRows[index]);
  const decided = data.order.filter(isDecided);
  if (
    hasSameRows &&
    painted.decided === decided.length &&
    earlier?.width === canvas.width &&
    earlier.height === canvas.height
  )
    return pen.drawImage(earlier, 0, 0, width, height);
  painted = { rows: colouredRows, decided: decided.length, canvas };
  const side = Math.round(clamp(220 / Math.sqrt(data.id.length), 2, 7));
  paintDots(pen, data.order, BACKGROUND_DOTS, side);
  pen.globalAlpha = colouredRows.length > 5000 ? 0.5 : 0.9;
  for (const verdict of ["keep", "unsure", "relabel", "unknown"])
    paintDots(pen, colouredRows.filter(GROUPS[verdict].has), colour(verdict), side);
  pen.globalAlpha = 1;
  paintDots(pen, decided, DECIDED_DOTS, side);
  paintNames(pen);
}

function nearestRow(event, rows) {
  let nearest;
  let least = REACH ** 2;
  const { offsetX, offsetY } = event;
  for (const row of rows) {
    const distance = (pixelX(row) - offsetX) ** 2 + (pixelY(row) - offsetY) ** 2;
    if (distance < least && data.x[row] >= 0) [nearest, least] = [row, distance];
  }
  return nearest;
}

const rowAt = (event) => nearestRow(event, colouredRows) ?? nearestRow(event, data.order);

function showPreview(event) {
  const row = rowAt(event);
  const box = byId("map-preview");
  box.hidden = row === undefined;
  if (row === undefined) return;
  const labels = paragraph("labelled ", labelElement(givenLabel(row)));
  box.replaceChildren(preview(row), labels, verdictLine(row), idLine(row));
  const { offsetX: x, offsetY: y } = event;
  box.style.left = `${x < width / 2 ? x + 16 : x - 16 - box.offsetWidth}px`;
  box.style.top = `${clamp(y - box.offsetHeight / 2, 0, height - box.offsetHeight)}px`;
}

function showRegion(region) {
  byId("map-region").hidden = !region;
  if (!region) return;
  const [left, top] = [toPixels(region.left, width), toPixels(region.top, height)];
  const box = {
    left,
    top,
    width: toPixels(region.right, width) - left,
    height: toPixels(region.bottom, height) - top,
  };
  for (const [name, pixels] of Object.entries(box)) byId("map-region").style[name] = `${pixels}px`;
}

function draggedRegion(event) {
  const xs = [dragStart.x, event.offsetX].map((x) => toSteps(x, width));
  const ys = [dragStart.y, event.offsetY].map((y) => toSteps(y, height));
  return { left: Math.min(...xs), right: Math.max(...xs), top: Math.min(...ys), bottom: Math.max(...ys) };
}

function onpointerdown(event) {
  if (event.button !== 0) return;
  dragStart = { x: event.offsetX, y: event.offsetY };
  event.target.setPointerCapture(event.pointerId);
  byId("map-preview").hidden = true;
}

function onpointerup(event) {
  if (!dragStart) return;
  const isDrag = Math.hypot(event.offsetX - dragStart.x, event.offsetY - dragStart.y) > 5;
  const region = draggedRegion(event);
  dragStart = null;
  if (isDrag) setFilters({ region });
  else if (rowAt(event) !== undefined) showRows("list", { group: "all", row: rowAt(event) });
}

const onpointermove = (event) => (dragStart ? showRegion(draggedRegion(event)) : showPreview(event));
const onpointerleave = () => byId("map-preview")?.setAttribute("hidden", "");

/** Moves and grows the region by some key steps. The first key makes one in the middle. */
function adjustRegion(across, down, growth) {
  const old = place.region ?? {
    left: 0.4 * MAP_STEPS,
    right: 0.6 * MAP_STEPS,
    top: 0.4 * MAP_STEPS,
    bottom: 0.6 * MAP_STEPS,
  };
  const adjusted = (low, high, steps) => {
    const extent = clamp(high - low + 2 * growth * KEY_STEP, KEY_STEP, MAP_STEPS);
    const start = clamp((low + high - extent) / 2 + steps * KEY_STEP, 0, MAP_STEPS - extent);
    return [start, start + extent];
  };
  const [left, right] = adjusted(old.left, old.right, across);
  const [top, bottom] = adjusted(old.top, old.bottom, down);
  setFilters({ region: { left, right, top, bottom } });
}

function legend() {
  const entry = (fill, ...words) => paragraph(element("span.swatch", { style: `background: ${fill}` }), ...words);
  const verdicts = ["relabel", "unknown", "unsure", "keep"].map((verdict) =>
    entry(colour(verdict), element("b", {}, verdict), ` ${MEANINGS[verdict]}`),
  );
  return element(
    "div",
    { id: "legend" },
    ...verdicts,
    entry(DECIDED_DOTS, "decided"),
    entry(BACKGROUND_DOTS, "rows that the filters leave out"),
  );
}

function selection() {
  if (!place.region)
    return [
      note(
        "Rows that are alike lie together. Point at a dot to see its row, click to review it, or drag to select a region.",
      ),
    ];
  const inGrid = button("Open in the grid", () => setFilters({ view: "grid" }), {
    className: "primary",
    id: "region-grid",
  });
  const inList = button("Open in the list", () => setFilters({ view: "list", undecided: false }), {
    id: "region-list",
  });
  const inside = candidateRows.filter(isInRegion).length;
  const all = button(`Take all ${count(inside)} rows inside`, () => setFilters({ group: "all" }), {
    id: "region-all",
    hidden: inside === matchingRows.length,
  });
  return [
    element("h2", { id: "selected" }, `${counted(matchingRows.length, "row")} selected`),
    element("div.actions", {}, inGrid, inList, all),
    element("div.previews", {}, ...matchingRows.slice(0, PREVIEWS).map((row) => enlargeable(row))),
  ];
}

function drawView() {
  colouredRows = candidateRows.filter(GROUPS[place.group].has);
  const canvas = element("canvas", {
    id: "map",
    role: "img",
    ariaLabel: "Map of the rows",
    onpointerdown,
    onpointermove,
    onpointerup,
    onpointerleave,
  });
  const layers = [
    canvas,
    element("div.marker", { id: "map-region" }),
    element("div.panel", { id: "map-preview", hidden: true }),
  ];
  const chart = element("section.panel.chart", {}, element("div.canvas", {}, ...layers));
  byId("view").replaceChildren(
    element("div.split", {}, chart, element("section.panel.side", {}, legend(), ...selection())),
  );
  paint(canvas);
  showRegion(place.region);
}

export const mapView = {
  title: "Map",
  hasFilters: true,
  draw: drawView,
  hints: [
    ["arrows", "move a region"],
    ["+ -", "resize it"],
    ["Enter", "open it in the grid"],
    ["Esc", "drop it"],
  ],
  keys: {
    ArrowLeft: () => adjustRegion(-1, 0, 0),
    ArrowRight: () => adjustRegion(1, 0, 0),
    ArrowUp: () => adjustRegion(0, -1, 0),
    ArrowDown: () => adjustRegion(0, 1, 0),
    ...keysFor("+=", () => adjustRegion(0, 0, 1)),
    "-": () => adjustRegion(0, 0, -1),
    Enter: () => setFilters({ view: "grid" }),
    Escape: () => setFilters({ region: null }),
  },
};
