// What the audit found. A "row" is a number that indexes the lists in `data`; content.py writes them:
//   id, digest, split             text
//   given, suggested              places in `classes`, or -1
//   verdict                       a place in `verdicts`
//   pWrong                        thousandths
//   x, y                          the place on the map, from 0 to MAP_STEPS, or -1
//   links, texts, cells           the row's parts; `shows` names the main one. `cells` has a list for each of `columns`
//   neighbours                    one list for the nearest trusted row, one for the second nearest, and so on
// `order` (most suspect first), `spotCheck`, `copies` and `typical` (by class) are lists of rows.
// `stamp` tells this audit from any other.
"use strict";

const data = JSON.parse(document.getElementById("data").textContent);
/** What the server of `lnl review` last said, or null in report.html. */
const server = JSON.parse(document.getElementById("server").textContent);

const NO_CLASS = "";
const MAP_STEPS = 10000;
const MEANINGS = {
  relabel: "probably of another class",
  unknown: "probably of no class",
  unsure: "worth a look, but the evidence is weak",
  keep: "the label is probably right",
  unreadable: "the row could not be read",
};

const rowOfId = new Map(data.id.map((id, row) => [id, row]));
const rankOf = new Int32Array(data.id.length);
data.order.forEach((row, rank) => (rankOf[row] = rank));
const flawOf = new Map(data.flaws);
const reasonOfId = new Map(data.unreadable);
const answersOfId = new Map(data.disagreements);
const doubtedIds = new Set(data.doubted);

const verdictOf = (row) => data.verdicts[data.verdict[row]];
const isReadable = (row) => verdictOf(row) !== "unreadable";

/** The row's label in the input, or undefined if it has none. */
const givenLabel = (row) => data.classes[data.given[row]];

/** What the audit takes the row to be: a class, NO_CLASS, or undefined if it cannot say. */
const suggestedLabel = (row) => (verdictOf(row) === "unknown" ? NO_CLASS : data.classes[data.suggested[row]]);

const neighboursOf = (row) => data.neighbours.map((rows) => rows[row]).filter((other) => other >= 0);
