// Writes decisions.csv from the browser, byte for byte as decisions_file.py does.

import { CANNOT_TELL, data, isClass, LEFT_OUT, NO_CLASS } from "#page/audit.js";
import { element } from "#page/elements.js";
import { draw } from "#page/redraw.js";
import { store } from "#page/store.js";

const COLUMNS = [
  "id",
  "label",
  "decision",
  "given_label",
  "digest",
  "decided_at",
  "source",
  "class_examples",
  "format",
];
const FILE_FORMAT = "3";
const BYTE_ORDER_MARK = "\ufeff";
const FORMULA = new RegExp(data.formulaRule, "u");

/** A quoted cell, with an apostrophe in front of what a spreadsheet would run as a formula. */
function csvCell(text) {
  const guarded = FORMULA.test(text) ? `'${text}` : text;
  return `"${guarded.replaceAll('"', '""')}"`;
}

const WORD_OF_ANSWER = new Map([
  [NO_CLASS, "unknown"],
  [LEFT_OUT, "leave_out"],
  [CANNOT_TELL, "cannot_tell"],
]);

function decisionWord({ label, given, time, isWithdrawn }) {
  if (isWithdrawn) return "withdrawn";
  if (!isClass(label)) return WORD_OF_ANSWER.get(label);
  if (!given && !time) return "";
  return label === given ? "keep" : "relabel";
}

/** @param {import("#page/audit.js").Decision} decision */
function csvLine(decision) {
  const { id, label, given, digest, time, source, examples, isWithdrawn } = decision;
  const row = [id, isClass(label) ? label : "", decisionWord({ label, given, time, isWithdrawn }), given, digest];
  const decidedAt = time ? new Date(time).toISOString() : "";
  return [...row, decidedAt, source ?? "", examples ?? "", FILE_FORMAT].map(csvCell).join(",");
}

export function download() {
  const lines = [COLUMNS.join(","), ...store.takeForDownload().map(csvLine), ""];
  const file = new Blob([BYTE_ORDER_MARK, lines.join("\r\n")], { type: "text/csv" });
  element("a", { href: URL.createObjectURL(file), download: "decisions.csv" }).click();
  draw();
}
