// What the audit found, as content.py writes it. A "row" is a number that indexes the lists in `data`.

/**
 * @typedef {object} Audit
 * @property {string} stamp Tells this audit from any other.
 * @property {string} dataset Is the same for every audit of one input.
 * @property {string[]} earlierStamps Of this dataset's pages from 0.4.0.
 * @property {string | null} firstStorageKey Where 0.3.0 kept this dataset's decisions.
 * @property {string} title
 * @property {string} kind
 * @property {boolean} named The ids are the user's own.
 * @property {string[]} classes
 * @property {string[]} verdicts
 * @property {Estimate} estimate
 * @property {string[]} id
 * @property {string[]} digest
 * @property {string[] | null} split
 * @property {number[]} given Places in `classes`, or -1.
 * @property {number[]} suggested Places in `classes`, or -1.
 * @property {number[]} verdict Places in `verdicts`.
 * @property {number[]} pWrong In thousandths, or -1.
 * @property {number[]} x The place on the map, from 0 to MAP_STEPS, or -1.
 * @property {number[]} y
 * @property {"pictures" | "texts" | "cells" | "ids"} shows The rows' main part.
 * @property {string[]} [links] The address of each picture's file.
 * @property {string[]} [texts]
 * @property {string[]} [columns]
 * @property {string[][]} [cells] A list for each of `columns`.
 * @property {number[][]} neighbours One list for the nearest trusted row, one for the second nearest, and so on.
 * @property {number[]} order The rows, most suspect first.
 * @property {number[]} spotCheck
 * @property {number[][]} copies
 * @property {number[][]} typical Some rows of each class.
 * @property {{rows: number[], offPage: number}} auditChanges What `lnl apply` would change by the audit's word.
 * @property {[number, string][]} flaws
 * @property {[string, string][]} unreadable Each id with its reason.
 * @property {string[]} doubted Ids.
 * @property {any[][]} answers The decisions that the audit had, for `asDecision`.
 * @property {any[][]} unmatched Those of them that found no row.
 * @property {string} formulaRule
 */

/**
 * @typedef {object} Estimate
 * @property {number} rows
 * @property {number} labelled
 * @property {number | null} noiseRate
 * @property {number} unknownRate
 * @property {[number, number | null]} range
 * @property {number} toppedUp How much of the spot check had been worked through, but for rows that came later.
 * @property {number} errorsOffPage
 */

/**
 * A line of decisions.csv. decisions_file.py explains its fields.
 * @typedef {object} Decision
 * @property {string} id
 * @property {string} label
 * @property {string} given
 * @property {string} digest
 * @property {number} time
 * @property {string} source
 * @property {string} [examples]
 * @property {boolean} [isWithdrawn]
 */

/** @type {Audit} */
export const data = JSON.parse(document.getElementById("data").textContent);
/** What the server of `lnl review` last said, or null in report.html. */
export const server = JSON.parse(document.getElementById("server").textContent);

export const NO_CLASS = "";
export const LEFT_OUT = " leave_out";
export const CANNOT_TELL = " cannot_tell";
/** In a change, it brings back the dispute that the row's last decision settled. */
export const DISPUTED = " disputed";
/** Whether a label names a class. */
export const isClass = (label) => Boolean(label) && ![LEFT_OUT, CANNOT_TELL, DISPUTED].includes(label);

/** @returns {Decision} */
export function asDecision([id, label, given, digest, time, source, examples, isWithdrawn]) {
  return { id, label, given, digest, time, source, examples, isWithdrawn };
}

export const MAP_STEPS = 10000;
export const MEANINGS = {
  relabel: "probably of another class",
  unknown: "probably of no class",
  unsure: "worth a look, but the evidence is weak",
  keep: "the label is probably right",
  unreadable: "the row could not be read",
  left_out: "a person left the row out",
};

export const rowOfId = new Map(data.id.map((id, row) => [id, row]));
export const rankOf = new Int32Array(data.id.length);
for (const [rank, row] of data.order.entries()) rankOf[row] = rank;
export const flawOf = new Map(data.flaws);
export const reasonOfId = new Map(data.unreadable);
export const doubtedIds = new Set(data.doubted);

export const verdictOf = (row) => data.verdicts[data.verdict[row]];
export const isReadable = (row) => verdictOf(row) !== "unreadable";

/** The row's label in the input, or undefined if it has none. */
export const givenLabel = (row) => data.classes[data.given[row]];

/** What the audit takes the row to be: a class, NO_CLASS, or undefined if it cannot say. */
export const suggestedLabel = (row) => (verdictOf(row) === "unknown" ? NO_CLASS : data.classes[data.suggested[row]]);

export const neighboursOf = (row) => data.neighbours.map((rows) => rows[row]).filter((other) => other >= 0);
