// The filters above the list, the grid and the map, and the rows that pass them.

import { decisionOf, isDecided, isDisputed, isOpen } from "#page/answers.js";
import { CANNOT_TELL, data, doubtedIds, flawOf, MEANINGS, rowOfId, verdictOf } from "#page/audit.js";
import { button, byId, count, element } from "#page/elements.js";
import { folded } from "#page/names.js";
import { goTo, NO_FILTERS, place } from "#page/place.js";

const ANY = "";
export const ANY_OF_NO_CLASS = "none"; // the choice "no class" under Suggested, and "no label" under Labelled

const changedByAudit = new Set(data.auditChanges.rows);
export const isChangedByAudit = (row) => changedByAudit.has(row) && !isDecided(row) && !isDisputed(row);

/**
 * The chips: each has a test for its rows, and says what they are.
 * @type {Record<string, {has: (row: number) => boolean, meaning: string, isAbsent?: boolean}>}
 */
export const GROUPS = {
  flagged: {
    has: (row) => ["relabel", "unknown", "unsure"].includes(verdictOf(row)),
    meaning: "the verdicts relabel, unknown and unsure, most suspect first",
  },
  ...Object.fromEntries(
    Object.entries(MEANINGS).map(([verdict, meaning]) => [
      verdict,
      { has: (row) => verdictOf(row) === verdict, meaning },
    ]),
  ),
  changes: { has: isChangedByAudit, meaning: "undecided rows that lnl apply would change by the audit's word" },
  disputed: { has: isDisputed, meaning: "people disagree on these; your decision settles each" },
  passed: {
    has: (row) => decisionOf(row) === CANNOT_TELL,
    meaning: "rows that were unticked, or that nobody could tell; they keep their label",
  },
  doubted: {
    has: (row) => doubtedIds.has(data.id[row]),
    meaning: "decisions that the audit takes for slips",
    isAbsent: !doubtedIds.size,
  },
  flawed: { has: (row) => flawOf.has(row), meaning: "blank, tiny or blurred pictures", isAbsent: !flawOf.size },
  decided: { has: isDecided, meaning: "the rows that have a decision" },
  all: { has: () => true, meaning: "every row, most suspect first" },
};
const ALWAYS_SHOWN = ["flagged", "decided", "all"];
/** The chips whose rows have decisions, and are shown all the same. */
export const OF_DECIDED_ROWS = ["decided", "doubted", "passed", "left_out"];
/** The chips whose counts change with each decision. */
const LIVE = ["decided", "disputed", "passed", "changes"];

/** The rows that pass, in the audit's order. A row stays here after it is decided, until the filters change. */
export let matchingRows = [];
/** The rows that pass all filters but the chip and the map's region. */
export let candidateRows = [];

const searchable = [];
function searchableText(row) {
  const parts = () => [data.id[row], data.texts?.[row], ...(data.cells ?? []).map((column) => column[row])];
  searchable[row] ??= folded(parts().join("\n"));
  return searchable[row];
}

/** Folds the rows' texts a few at a time after loading, so that the first search is as quick as the others. */
function prepareSearch(from = 0) {
  const until = Math.min(from + 2000, data.id.length);
  for (let row = from; row < until; row++) searchableText(row);
  if (until < data.id.length) setTimeout(() => prepareSearch(until));
}

const givenChoice = (row) => (data.given[row] < 0 ? ANY_OF_NO_CLASS : data.given[row]);
export const suggestedChoice = (row) => (verdictOf(row) === "unknown" ? ANY_OF_NO_CLASS : data.suggested[row]);

export function isInRegion(row) {
  if (!place.region) return true;
  const { left, right, top, bottom } = place.region;
  return data.x[row] >= left && data.x[row] <= right && data.y[row] >= top && data.y[row] <= bottom;
}

const hidesDecided = () => place.undecided && place.view === "list" && !OF_DECIDED_ROWS.includes(place.group);

export function refilter() {
  const wanted = folded(place.search).trim();
  const passes = (row) =>
    (place.given === ANY || givenChoice(row) === place.given) &&
    (place.suggested === ANY || suggestedChoice(row) === place.suggested) &&
    (place.split === ANY || data.split[row] === place.split) &&
    (!wanted || searchableText(row).includes(wanted));
  candidateRows = data.order.filter(passes);
  const hides = hidesDecided();
  matchingRows = candidateRows.filter(
    (row) => GROUPS[place.group].has(row) && isInRegion(row) && (!hides || isOpen(row)),
  );
  const exact = rowOfId.get(place.search.trim());
  if (matchingRows.includes(exact)) matchingRows = [exact, ...matchingRows.filter((row) => row !== exact)];
  countChips();
}

const chipCounts = {};

/** Each chip counts the rows that choosing it would show. */
function countChips() {
  const rows = candidateRows.filter(isInRegion);
  const open = place.undecided && place.view === "list" ? rows.filter(isOpen) : rows;
  for (const [name, { has, isAbsent }] of Object.entries(GROUPS)) {
    const among = OF_DECIDED_ROWS.includes(name) ? rows : open;
    chipCounts[name] = isAbsent ? 0 : among.reduce((total, row) => total + Number(has(row)), 0);
  }
}

/** Changes some filters, and starts at their first row. */
export function setFilters(changes) {
  byId("view").scrollTop = 0;
  goTo({ row: null, gridRow: null, unticked: [], ...changes });
}

/** Opens a view on just these filters. */
export const showRows = (view, filters) => setFilters({ view, ...NO_FILTERS, undecided: false, ...filters });

function chip(name) {
  const properties = { id: `chip-${name}`, ariaPressed: String(name === place.group), title: GROUPS[name].meaning };
  return button(`${name.replace("_", " ")} ${count(chipCounts[name])}`, () => setFilters({ group: name }), properties);
}

export function drawFilters() {
  for (const name of LIVE) chipCounts[name] = candidateRows.filter(GROUPS[name].has).filter(isInRegion).length;
  const names = Object.keys(GROUPS).filter(
    (name) => chipCounts[name] || name === place.group || ALWAYS_SHOWN.includes(name),
  );
  byId("chips").replaceChildren(...names.map(chip));
  if (place.region)
    byId("chips").append(
      button("map region ✕", () => setFilters({ region: null }), { ariaPressed: "true", title: "Drop this filter" }),
    );
  byId("chips").append(element("span.note", {}, `${place.group.replace("_", " ")}: ${GROUPS[place.group].meaning}`));
  for (const name of ["given", "suggested", "split", "search"]) {
    if (byId(name).value !== String(place[name])) byId(name).value = place[name];
  }
  byId("undecided").checked = place.undecided;
  byId("undecided-field").hidden = place.view !== "list";
}

function fillSelect(id, options) {
  byId(id).append(new Option("any", ANY), ...options.map(([text, value]) => new Option(text, value)));
  byId(id).onchange = () => setFilters({ [id]: [ANY, ...options.map(([, value]) => value)][byId(id).selectedIndex] });
}

function onSearch() {
  const search = byId("search").value;
  // Someone who looks for a row wants it whatever its verdict.
  setFilters(search && !place.search ? { search, group: "all", undecided: false } : { search });
}

export function setUpFilters() {
  const classes = data.classes.map((name, number) => [name, number]);
  fillSelect("given", data.given.includes(-1) ? [...classes, ["(no label)", ANY_OF_NO_CLASS]] : classes);
  fillSelect("suggested", [...classes, ["(no class)", ANY_OF_NO_CLASS]]);
  fillSelect(
    "split",
    [...new Set(data.split ?? [])].filter(Boolean).map((name) => [name, name]),
  );
  byId("split-field").hidden = !data.split;
  byId("search").placeholder = data.texts || data.cells ? "Search ids and content" : "Search ids";
  byId("search").oninput = onSearch;
  byId("undecided").onchange = () => goTo({ undecided: byId("undecided").checked });
  byId("clear").onclick = () => showRows(place.view, {});
  setTimeout(prepareSearch, 200);
}
