// Which classes are confused with which: a matrix and two lists. All count flagged rows, as the grid behind them does.

import { isOpen } from "#page/answers.js";
import { data, NO_CLASS, verdictOf } from "#page/audit.js";
import { button, byId, clamp, colour, count, element, note, penFor } from "#page/elements.js";
import { ANY_OF_NO_CLASS, GROUPS, showRows } from "#page/filters.js";
import { labelElement, shortName } from "#page/names.js";

const MOST_LISTED = 200;
const MOST_NAMED = 30;
const classCount = data.classes.length;
const NO_CLASS_COLUMN = classCount;
const labelOfColumn = (column) => data.classes[column] ?? NO_CLASS;
const columnOf = (row) => (verdictOf(row) === "unknown" ? NO_CLASS_COLUMN : data.suggested[row]);
const pairKey = (given, column) => given * (classCount + 1) + column;

const flaggedRows = data.order.filter((row) => GROUPS.flagged.has(row) && data.given[row] >= 0);
const rowsOfPair = Map.groupBy(
  flaggedRows.filter((row) => columnOf(row) >= 0),
  (row) => pairKey(data.given[row], columnOf(row)),
);
const pairs = [...rowsOfPair.values()].sort((one, other) => other.length - one.length);
const flaggedOfClass = Map.groupBy(flaggedRows, (row) => data.given[row]);
const classSizes = data.classes.map(() => 0);
for (const given of data.given) if (given >= 0) classSizes[given] += 1;

/** The cell under the pointer or the keyboard's cursor. */
const cursor = { given: data.given[pairs[0]?.[0]] ?? 0, column: pairs.length ? columnOf(pairs[0][0]) : 0 };
let margin = 0;
let cellSize = 1;

const openPair = (given, column) =>
  showRows("grid", { given, suggested: column === NO_CLASS_COLUMN ? ANY_OF_NO_CLASS : column });

function standing(rows, classSize) {
  const flagged = `${count(rows.length)}${classSize ? ` of ${count(classSize)}` : ""} flagged`;
  const open = rows.filter(isOpen).length;
  return open < rows.length ? `${flagged}, ${count(open)} undecided` : flagged;
}

function pairEntry(rows) {
  const [given, column] = [data.given[rows[0]], columnOf(rows[0])];
  const names = element("span", {}, labelElement(data.classes[given]), " → ", labelElement(labelOfColumn(column)));
  return button([names, element("span.note", {}, standing(rows))], () => openPair(given, column));
}

function classEntry([given, rows]) {
  const share = element("span.note", {}, standing(rows, classSizes[given]));
  return button([labelElement(data.classes[given]), share], () => showRows("grid", { given }));
}

function paintNames(pen) {
  pen.fillStyle = colour("ink");
  for (let number = 0; number <= classCount; number++) {
    const name = shortName(labelOfColumn(number));
    const middle = margin + (number + 0.5) * cellSize;
    pen.textAlign = "right";
    if (number < classCount) pen.fillText(name, margin - 6, middle, margin - 8);
    pen.save();
    pen.rotate(-Math.PI / 2);
    pen.textAlign = "left";
    pen.fillText(name, 6 - margin, middle, margin - 8);
    pen.restore();
  }
}

function paintCell(pen, rows) {
  const column = columnOf(rows[0]);
  const x = margin + column * cellSize;
  const y = margin + data.given[rows[0]] * cellSize;
  const strength = 0.1 + 0.9 * Math.sqrt(rows.length / pairs[0].length);
  const side = Math.max(cellSize - 1, 2);
  Object.assign(pen, {
    globalAlpha: strength,
    fillStyle: colour(column === NO_CLASS_COLUMN ? "unknown" : "relabel"),
  });
  pen.fillRect(x, y, side, side);
  Object.assign(pen, { globalAlpha: 1, fillStyle: strength > 0.7 ? "#fff" : colour("ink"), textAlign: "center" });
  if (cellSize >= 26) pen.fillText(count(rows.length), x + side / 2, y + side / 2, side - 4);
}

function paint(canvas) {
  const pen = penFor(canvas);
  Object.assign(pen, { font: "13px system-ui, sans-serif", textBaseline: "middle" });
  const widths = [NO_CLASS, ...data.classes.slice(0, MOST_NAMED)].map(
    (label) => pen.measureText(shortName(label)).width,
  );
  margin = classCount <= MOST_NAMED ? Math.min(Math.max(...widths) + 12, 190) : 0;
  cellSize = (Math.min(canvas.clientWidth, canvas.clientHeight) - margin) / (classCount + 1);
  pen.fillStyle = colour("paper");
  pen.fillRect(margin, margin, (classCount + 1) * cellSize, classCount * cellSize);
  for (const rows of pairs) paintCell(pen, rows);
  if (margin) paintNames(pen);
}

function showCursor() {
  const side = `${Math.max(cellSize, 4)}px`;
  const corner = { left: `${margin + cursor.column * cellSize}px`, top: `${margin + cursor.given * cellSize}px` };
  Object.assign(byId("matrix-cursor").style, corner, { width: side, height: side });
  const rows = rowsOfPair.get(pairKey(cursor.given, cursor.column)) ?? [];
  const names = [
    "Labelled ",
    labelElement(data.classes[cursor.given]),
    ", suggested ",
    labelElement(labelOfColumn(cursor.column)),
  ];
  byId("matrix-note").replaceChildren(...names, `: ${standing(rows)}`);
}

function moveCursor(down, across) {
  cursor.given = clamp(cursor.given + down, 0, classCount - 1);
  cursor.column = clamp(cursor.column + across, 0, classCount);
  showCursor();
}

/** Moves the cursor to the pointer. Returns whether that is over a cell. */
function followPointer(event) {
  const given = Math.floor((event.offsetY - margin) / cellSize);
  const column = Math.floor((event.offsetX - margin) / cellSize);
  const isOverCell = given >= 0 && given < classCount && column >= 0 && column <= classCount;
  if (isOverCell) moveCursor(given - cursor.given, column - cursor.column);
  return isOverCell;
}

const openCursor = () => openPair(cursor.given, cursor.column);

function drawView() {
  const onclick = (event) => followPointer(event) && openCursor();
  const canvas = element("canvas", {
    id: "matrix",
    role: "img",
    ariaLabel: "Flagged rows by given and suggested label",
    onmousemove: followPointer,
    onclick,
  });
  const matrix = element(
    "section.panel.chart",
    {},
    element("h2", {}, "Flagged rows, by given label (down) and suggestion (across)"),
    element("p.readout", { id: "matrix-note", role: "status" }),
    element("div.canvas", {}, canvas, element("div.marker", { id: "matrix-cursor" })),
  );
  const flaggedShare = ([given, rows]) => rows.length / classSizes[given];
  const worstClasses = [...flaggedOfClass].sort((one, other) => flaggedShare(other) - flaggedShare(one));
  const lists = element(
    "section.panel.lists",
    {},
    element("h2", {}, "Most confused: labelled → suggested"),
    element(
      "div.entries",
      { id: "pairs" },
      ...pairs.slice(0, MOST_LISTED).map(pairEntry),
      !pairs.length && note("No row is flagged."),
    ),
    element("h2", {}, "Classes, the most flagged first"),
    element("div.entries", { id: "classes" }, ...worstClasses.slice(0, MOST_LISTED).map(classEntry)),
  );
  byId("view").replaceChildren(element("div.split", {}, matrix, lists));
  paint(canvas);
  showCursor();
}

export const classesView = {
  title: "Classes",
  draw: drawView,
  hints: [
    ["arrows", "move in the matrix"],
    ["Enter", "open its rows in the grid"],
    ["Tab", "to the lists"],
  ],
  keys: {
    ArrowUp: () => moveCursor(-1, 0),
    ArrowDown: () => moveCursor(1, 0),
    ArrowLeft: () => moveCursor(0, -1),
    ArrowRight: () => moveCursor(0, 1),
    Enter: openCursor,
  },
};
