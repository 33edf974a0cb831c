// The grid: a screenful of undecided rows, of which a person unticks the exceptions and settles the rest at once.
// It never scrolls down, so whatever it decides is on the screen. An unticked row is saved as one that nobody could tell.

import { act, actionButtons, keysFor } from "#page/actions.js";
import { decisionOf, intendedLabel, isDecided } from "#page/answers.js";
import { CANNOT_TELL, data, givenLabel, isReadable, rankOf, suggestedLabel } from "#page/audit.js";
import { decide } from "#page/decisions.js";
import { button, byId, clamp, count, counted, element, pager, paragraph, singleClickButton } from "#page/elements.js";
import { matchingRows, OF_DECIDED_ROWS, setFilters, suggestedChoice } from "#page/filters.js";
import { fullName, labelElement, shortName } from "#page/names.js";
import { goTo, place, placeAmong } from "#page/place.js";
import { draw } from "#page/redraw.js";
import { cellText, firstColumns, otherParts, preview } from "#page/rows.js";
import { enlarge } from "#page/viewer.js";

const KEYS = "arluo";
const LEAST_CELLS = 28; // so that a thousand rows take at most 36 screens
const CELL_SIZES = { pictures: [150, 176], texts: [330, 100], cells: [Infinity, 26], ids: [170, 56] };
const SHORTEST_LOOK = 700; // milliseconds; a second press that comes sooner is an accident
const END = -1; // `place.gridRow` after the last screen
const SHEET_FRAME = 36; // pixels for the headings and a scroll bar
/** A table's rows are lines under its headings. */
const isSheet = data.shows === "cells";

let shown = [];
let columns = 1;
let cellCount = 1;
let cursor = 0;
let lastSettled = -Infinity;

const isPassed = (row) => intendedLabel(data.id[row]) === CANNOT_TELL;
const isUndecided = (row) => intendedLabel(data.id[row]) === null;
const showsDecided = () => [...OF_DECIDED_ROWS, "disputed"].includes(place.group);
const openRows = () =>
  matchingRows.filter((row) => isReadable(row) && (showsDecided() || isUndecided(row) || isPassed(row)));
const isTicked = (row) => !isPassed(row) && !place.unticked.includes(row);

/** The largest cells of which enough fit, as [columns, lines]. */
function shape() {
  const { clientWidth, clientHeight } = byId("view");
  const room = clientHeight - (isSheet ? SHEET_FRAME : 0);
  const [width, height] = CELL_SIZES[data.shows];
  const fitting = (scale) =>
    [clientWidth / width, room / height].map((cells) => Math.max(1, Math.floor(cells / scale)));
  if (place.largeCells) return fitting(1.5);
  let scale = 1;
  while (scale > (isSheet ? 0.7 : 0.5) && fitting(scale)[0] * fitting(scale)[1] < LEAST_CELLS) scale -= 0.02;
  return fitting(scale);
}

/** Where the screen starts among the open rows. */
function start(rows) {
  if (place.gridRow === null) return 0;
  if (place.gridRow === END) return rows.length;
  const position = placeAmong(rows, place.gridRow);
  return rows[position] === place.gridRow || rankOf[rows[position]] > rankOf[place.gridRow] ? position : rows.length;
}

function turn(steps) {
  const rows = openRows();
  place.gridRow = rows[Math.max(start(rows) + steps * cellCount, 0)] ?? END;
  cursor = 0;
  draw();
}

function settle(key) {
  if (performance.now() - lastSettled < SHORTEST_LOOK) return;
  const rows = openRows();
  const following = rows[start(rows) + shown.length] ?? END;
  act(key, shown.filter(isTicked), () => {
    lastSettled = performance.now();
    place.gridRow = following;
    cursor = 0;
    draw();
  });
}

function setTicked(rows, ticked) {
  const decided = rows.filter((row) => !isUndecided(row) && !isPassed(row)); // which keep their decisions
  place.unticked = place.unticked.filter((row) => !rows.includes(row)).concat(ticked ? [] : decided);
  decide(rows.filter(ticked ? isPassed : isUndecided), () => (ticked ? null : CANNOT_TELL));
  draw();
}

function toggle(position) {
  cursor = position;
  if (position < shown.length) setTicked([shown[position]], !isTicked(shown[position]));
}

const toggleAll = () => setTicked(shown, !shown.some(isTicked));

function moveCursor(steps) {
  if (cursor + steps >= 0 && cursor + steps < shown.length) cursor += steps;
  draw();
}

function pairCaption(row) {
  const isSettled = isDecided(row) && !isPassed(row);
  const outcome = labelElement(isSettled ? decisionOf(row) : suggestedLabel(row), shortName);
  const suggestion = element(isSettled ? "span.keep" : "span", {}, isSettled ? "✓ " : "→ ", outcome);
  return element("p.pair", {}, labelElement(givenLabel(row), shortName), suggestion);
}

function cell(row, position, isOnePair) {
  const caption = !isOnePair && pairCaption(row);
  const values = () => firstColumns.map((_, column) => element("bdi", {}, cellText(column, row)));
  const content = isSheet
    ? [caption, ...values()]
    : [element("div.content", {}, preview(row)), ...otherParts(row), caption];
  const zoom = button("⤢", () => enlarge(row), { className: "zoom", tabIndex: -1, ariaLabel: "Enlarge" });
  const properties = {
    id: `cell-${row}`,
    role: "checkbox",
    ariaChecked: String(isTicked(row)),
    title: `${data.id[row]}\nlabelled ${fullName(givenLabel(row))}\nsuggested ${fullName(suggestedLabel(row))}`,
    onclick: () => toggle(position),
  };
  return element(
    position === cursor ? "div.cell.current" : "div.cell",
    properties,
    element("span.tick"),
    ...content,
    zoom,
  );
}

function grid(lines, isOnePair) {
  const node = element("div.grid", {}, ...shown.map((row, position) => cell(row, position, isOnePair)));
  node.style.gridTemplate = `repeat(${lines}, minmax(0, 1fr)) / repeat(${columns}, minmax(0, 1fr))`;
  if (!isSheet) return node;
  const headings = ["", ...(isOnePair ? [] : ["labelled → suggested"]), ...firstColumns];
  node.prepend(element("div.headings", {}, ...headings.map((name) => element("bdi.note", {}, name))));
  node.style.gridTemplate = `auto repeat(${lines}, minmax(0, 1fr)) / repeat(${headings.length}, max-content) 1fr`;
  return node;
}

function ending(rows) {
  if (!rows.length) {
    const pairs = singleClickButton("Choose a pair of classes", () => goTo({ view: "classes" }));
    return element("div.empty", {}, paragraph("No undecided rows match these filters."), pairs);
  }
  const inList = singleClickButton(
    "Review them one by one",
    () => setFilters({ view: "list", ...(rows.every(isPassed) && { group: "passed" }) }),
    {
      className: "primary",
    },
  );
  const again = singleClickButton("Go through them again here", () => setFilters({}));
  return element(
    "div.empty",
    {},
    paragraph(
      `That was the last screen. You passed over ${counted(rows.filter((row) => isPassed(row) || isUndecided(row)).length, "row")}.`,
    ),
    inList,
    " ",
    again,
  );
}

function drawToolbar(rows, isOnePair) {
  const first = start(rows);
  const ticked = shown.filter(isTicked);
  const position = shown.length ? `${count(first + 1)}–${count(first + shown.length)} of ${count(rows.length)}` : "end";
  const short = (labelOf) => labelElement(labelOf(shown[0]), shortName);
  const subject =
    isOnePair && shown.length ? ["Labelled ", short(givenLabel), ", suggested ", short(suggestedLabel), ". "] : [];
  byId("toolbar").replaceChildren(
    element("p.subject", {}, ...subject, "Untick the exceptions, which keep their label, and settle the rest at once."),
    element("b.ticked", { id: "ticked" }, `${ticked.length} ticked:`),
    actionButtons(KEYS, ticked, settle, "settle"),
    button(ticked.length ? "Untick all" : "Tick all", toggleAll, { id: "tick-all" }),
    button(place.largeCells ? "Smaller" : "Larger", () => goTo({ largeCells: !place.largeCells }), {
      id: "cell-size",
    }),
    pager(position, first > 0, shown.length > 0, turn),
  );
}

function drawView() {
  const rows = openRows();
  const isOnePair =
    !showsDecided() &&
    rows.every((row) => data.given[row] === data.given[rows[0]] && suggestedChoice(row) === suggestedChoice(rows[0]));
  // The toolbar comes first, since the room that it leaves decides how many rows are shown.
  shown = rows.slice(start(rows), start(rows) + cellCount);
  drawToolbar(rows, isOnePair);
  const [across, down] = shape();
  columns = across;
  cellCount = across * down;
  shown = rows.slice(start(rows), start(rows) + cellCount);
  drawToolbar(rows, isOnePair);
  cursor = clamp(cursor, 0, shown.length - 1);
  const sideways = document.querySelector(".grid")?.scrollLeft ?? 0;
  byId("view").replaceChildren(shown.length ? grid(down, isOnePair) : ending(rows));
  byId("view").firstChild.scrollLeft = sideways;
  showWholeLines();
}

/** Ends each cell's text after the last line that fits whole. All cells have the same height. */
function showWholeLines() {
  const text = document.querySelector(".cell .content .text");
  if (!text) return;
  const lines = Math.floor(text.parentElement.clientHeight / Number.parseFloat(getComputedStyle(text).lineHeight));
  byId("view").style.setProperty("--lines", Math.max(lines, 1));
}

export const gridView = {
  title: "Grid",
  hasFilters: true,
  draw: drawView,
  hints: [
    ["arrows", "move"],
    ["Space", "tick or untick"],
    ["t", "all or none"],
    ["n p", "next or previous screen"],
    ["e", "enlarge"],
  ],
  keys: {
    ...keysFor(KEYS, settle),
    ...keysFor(["j", "ArrowRight"], () => moveCursor(1)),
    ...keysFor(["k", "ArrowLeft"], () => moveCursor(-1)),
    ArrowDown: () => moveCursor(columns),
    ArrowUp: () => moveCursor(-columns),
    " ": () => toggle(cursor),
    t: toggleAll,
    ...keysFor(["n", "PageDown"], () => turn(1)),
    ...keysFor(["p", "PageUp"], () => turn(-1)),
    e: () => shown.length && enlarge(shown[cursor]),
  },
};
