// The list: one row at a time, with the evidence beside it. Only one page of it is ever in the document.

import { act, actionButtons, keysFor } from "#page/actions.js";
import { disputes, isDecided } from "#page/answers.js";
import { data, doubtedIds, givenLabel, isReadable, neighboursOf, suggestedLabel } from "#page/audit.js";
import {
  button,
  byId,
  clamp,
  count,
  element,
  isInView,
  note,
  pager,
  paragraph,
  singleClickButton,
} from "#page/elements.js";
import { matchingRows, setFilters } from "#page/filters.js";
import { labelElement, shortName } from "#page/names.js";
import { place, placeAmong, savePlace } from "#page/place.js";
import { draw } from "#page/redraw.js";
import { comparisonTable, decisionLine, idLine, otherParts, verdictLine } from "#page/rows.js";
import { enlarge, enlargeable, typicalPictures } from "#page/viewer.js";

const PAGE_SIZE = 10; // every decision draws the page anew
const KEYS = "arluocw";

const cursor = () => placeAmong(matchingRows, place.row);
const pageStart = () => cursor() - (cursor() % PAGE_SIZE);

function moveTo(position) {
  place.row = matchingRows[clamp(position, 0, matchingRows.length - 1)] ?? null;
  place.isPastEnd = false;
  draw({ reveal: true });
}

function moveOn() {
  if (cursor() < matchingRows.length - 1) return moveTo(cursor() + 1);
  place.isPastEnd = true;
  draw();
}

const turnPage = (steps) => moveTo(pageStart() + steps * PAGE_SIZE);

function classColumn(heading, label, row, isCurrent) {
  const examples = data.shows === "pictures" && typicalPictures(data.classes.indexOf(label), row, isCurrent);
  return element("div.class", {}, paragraph(element("span.note", {}, `${heading} `), labelElement(label)), examples);
}

function neighbourLines(row) {
  const line = (other) =>
    element("div.neighbour", {}, labelElement(givenLabel(other), shortName), enlargeable(other, false));
  const lines = data.shows === "cells" ? [comparisonTable(row, neighboursOf(row))] : neighboursOf(row).map(line);
  const heading =
    data.shows === "cells" ? "This row above its nearest trusted rows; differences are marked" : "Nearest trusted rows";
  return element("div.neighbours", {}, isReadable(row) && note(heading), ...lines);
}

function remarks(row) {
  const answers = disputes.get(data.id[row]) ?? [];
  const said = answers.map(({ label, source }) =>
    element("p.answer", {}, labelElement(label), " in ", element("bdi", {}, source || "this browser")),
  );
  return doubtedIds.has(data.id[row]) ? [...said, note("The audit takes this decision for a slip.")] : said;
}

/** The parts of a card, in the order in which each kind of content lays them out. */
function layOut(row, isCurrent, buttons) {
  const labelled = classColumn("labelled", givenLabel(row), row, isCurrent);
  const suggested = classColumn("suggested", suggestedLabel(row), row, isCurrent);
  if (data.shows === "pictures") {
    const middle = element("div", {}, verdictLine(row), idLine(row), ...remarks(row), buttons, decisionLine(row));
    return [enlargeable(row, isCurrent), middle, labelled, suggested];
  }
  const facts = element("div.facts", {}, labelled, suggested, verdictLine(row), idLine(row, []), ...remarks(row));
  const own =
    data.shows === "texts"
      ? element("div.own", {}, enlargeable(row, isCurrent), ...otherParts(row))
      : otherParts(row)[0];
  return [facts, own, neighbourLines(row), element("div.facts", {}, buttons, decisionLine(row))];
}

function card(row) {
  const isCurrent = row === place.row && !place.isPastEnd;
  // A click decides its row and moves nothing, so the next click lands where it was aimed.
  const onAction = (key) => {
    place.row = row;
    act(key, [row]);
  };
  const parts = layOut(row, isCurrent, actionButtons(KEYS, [row], onAction, `row-${row}`, isCurrent));
  const node = element("article.card", { id: `row-${row}`, onclick: () => select(row) }, ...parts);
  node.classList.toggle("current", isCurrent);
  node.classList.toggle("decided", isDecided(row));
  return node;
}

function select(row) {
  byId(`row-${place.row}`)?.classList.remove("current");
  place.row = row;
  place.isPastEnd = false;
  byId(`row-${row}`).classList.add("current");
  savePlace();
}

const rowsOfPage = () => matchingRows.slice(pageStart(), pageStart() + PAGE_SIZE);

/** When the current row scrolls out of view, the nearest one in view takes its place. */
function onScroll() {
  const current = byId(`row-${place.row}`);
  if (!current || place.isPastEnd || isInView(current)) return;
  const visible = rowsOfPage().filter((row) => isInView(byId(`row-${row}`)));
  const isAbove = current.getBoundingClientRect().top < byId("view").getBoundingClientRect().top;
  if (visible.length) select(visible.at(isAbove ? 0 : -1));
}

function drawView() {
  place.row = matchingRows[cursor()] ?? null;
  const start = pageStart();
  const rows = rowsOfPage();
  const position = `${count(rows.length && start + 1)}–${count(start + rows.length)} of ${count(matchingRows.length)}`;
  const hasNext = start + PAGE_SIZE < matchingRows.length;
  const toGrid = button("Settle these in the grid", () => setFilters({ view: "grid" }), { id: "to-grid" });
  byId("toolbar").replaceChildren(toGrid, pager(position, start > 0, hasNext, turnPage));
  const more =
    hasNext &&
    element(
      "p.empty",
      {},
      singleClickButton("Next page", () => turnPage(1)),
    );
  const nothing = !rows.length && element("p.empty", {}, "No rows match these filters.");
  const ending = place.isPastEnd && element("p.empty", {}, "That was the last row.");
  byId("view").replaceChildren(element("div.cards", {}, ...rows.map(card), more, nothing, ending));
}

function actOnCurrent(key) {
  if (place.row !== null && !place.isPastEnd) act(key, [place.row], key === "w" ? draw : moveOn);
}

export const listView = {
  title: "List",
  hasFilters: true,
  draw: drawView,
  onScroll,
  hints: [
    ["↑ ↓", "move"],
    ["← →", "page"],
    ["e", "enlarge"],
  ],
  keys: {
    ...keysFor(KEYS, actOnCurrent),
    ...keysFor(["j", "ArrowDown"], () => moveTo(cursor() + 1)),
    ...keysFor(["k", "ArrowUp"], () => moveTo(cursor() - Number(!place.isPastEnd))),
    ArrowRight: () => turnPage(1),
    ArrowLeft: () => turnPage(-1),
    e: () => place.row !== null && enlarge(place.row),
  },
};
