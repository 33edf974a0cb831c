// Where the review stands, and what to do with it.

import { decisionOf, disputes, isDecided, isLeftOut } from "#page/answers.js";
import { data, givenLabel, isClass, MEANINGS, NO_CLASS, server } from "#page/audit.js";
import { button, byId, count, counted, element, paragraph, percent } from "#page/elements.js";
import { remainingSentence, spotCheckProgress, tally, wrongRange, wrongSentence } from "#page/estimates.js";
import { isChangedByAudit, showRows } from "#page/filters.js";
import { stillLeaks } from "#page/groups.js";
import { labelElement } from "#page/names.js";
import { goTo } from "#page/place.js";
import { store } from "#page/store.js";

const MOST_LISTED = 200;

const section = (heading, ...children) => element("section.panel", {}, element("h2", {}, heading), ...children);
const step = (words, command) => element("li", {}, words, command && element("pre", {}, command));
const shellQuoted = (text) => (/^[\w./:-]+$/.test(text) ? text : `'${text.replaceAll("'", "'\\''")}'`);

function standing() {
  const counts = tally();
  const { noiseRate, unknownRate } = data.estimate;
  const { labelled } = counts;
  const isMeasured = wrongRange(counts) !== null;
  const basis = isMeasured
    ? `This is a 95% range, from the ${spotCheckProgress().answered} rows of the spot check that have an answer.`
    : "The true share may be much higher, since errors that people make consistently look right to a model. The spot check settles it.";
  const ofNoClass =
    noiseRate !== null &&
    unknownRate > 0 &&
    paragraph(
      `Rows of no class are counted among the wrong labels, not on top of them. The audit takes ${percent(unknownRate)} of all rows to be of no class.`,
    );
  const progress = `${count(labelled - counts.undecided)} of ${count(labelled)} labels have been reviewed, and ${count(counts.found)} of those were wrong. `;
  const isPartial = data.id.length < data.estimate.rows;
  return section(
    "How many labels are wrong",
    paragraph(element("b", {}, wrongSentence(counts)), " ", basis),
    ofNoClass,
    paragraph(progress, element("b", { id: "remaining" }, remainingSentence(counts))),
    isPartial &&
      paragraph(
        `This page holds the ${count(data.id.length)} rows most in need of review, and its views count only those.`,
      ),
  );
}

/** What `lnl apply` would do with the decisions so far. */
function changes() {
  const decided = data.order.filter(isDecided);
  const relabelled = decided.filter((row) => isClass(decisionOf(row)) && decisionOf(row) !== givenLabel(row)).length;
  const ofNoClass = decided.filter((row) => decisionOf(row) === NO_CLASS).length;
  const leftOut = decided.filter(isLeftOut).length;
  const byAudit = data.auditChanges.rows.filter(isChangedByAudit).length + data.auditChanges.offPage;
  const look = (view) => button(`Look through them in the ${view}`, () => showRows(view, { group: "changes" }));
  const leaks = data.copies.filter(stillLeaks).length;
  const toLeaks = button("Show the leaks", () => goTo({ view: "copies", copiesKind: "leaking", copies: 0 }));
  return section(
    "What a mended copy would change",
    paragraph(
      element("b", { id: "by-person" }, `${counted(relabelled + ofNoClass + leftOut, "row")} by a person`),
      `: ${count(relabelled)} relabelled, ${count(ofNoClass)} of no class and ${count(leftOut)} left out.`,
    ),
    paragraph(
      element("b", { id: "by-audit" }, `${counted(byAudit, "row")} by the audit`),
      ", which nobody has looked at. --decisions-only leaves those as they are.",
    ),
    byAudit > 0 && element("p.actions", {}, look("list"), look("grid")),
    leaks > 0 && paragraph(`${counted(leaks, "group")} of copies would still leak between splits. `, toLeaks),
  );
}

function nextSteps() {
  const verified = `--verified ${shellQuoted(server?.file ?? "decisions.csv")}`;
  const first = server
    ? [step("Press Audit again. The audit learns from your decisions and ranks the other rows anew.")]
    : [
        step(
          "Press Download decisions. Until then they are only in this browser. If someone sent you this page, send them that file.",
        ),
        step(
          "Audit again, so that the audit learns from your decisions and ranks the other rows anew.",
          `lnl audit YOUR_DATA --out AUDIT_FOLDER ${verified}`,
        ),
      ];
  const steps = [
    ...first,
    step(
      "Write a mended copy of the data. The original stays as it is.",
      `lnl apply AUDIT_FOLDER --out MENDED ${verified}`,
    ),
    step("Or train a classifier that holds your decisions fixed.", `lnl train YOUR_DATA --out MODEL ${verified}`),
  ];
  return section("What to do with the result", element("ol", {}, ...steps));
}

function disagreements() {
  if (!disputes.size) return null;
  const open = button("Show them", () => showRows("list", { group: "disputed" }));
  return section(
    "Disagreements",
    paragraph(`The files of decisions disagree on ${counted(disputes.size, "row")}. `, open),
  );
}

function unmatched() {
  const lost = store.unmatched();
  if (!lost.length) return null;
  const entry = ({ id, label }) => element("li", {}, element("bdi", {}, id), ": ", labelElement(label));
  return section(
    `${counted(lost.length, "decision")} without a row`,
    paragraph(
      "Their rows have gone or changed, or their class has. They stay in decisions.csv, and hold again if the rows come back.",
    ),
    element("ul", { id: "unmatched" }, ...lost.slice(0, MOST_LISTED).map(entry)),
  );
}

function glossary() {
  const entry = ([verdict, meaning]) => paragraph(element(`b.${verdict}`, {}, verdict), `: ${meaning}.`);
  const flagged = paragraph(
    "A row is flagged if its verdict is relabel, unknown or unsure. The audit never changes the label of an unsure row; only your decision does.",
  );
  return section("What the verdicts mean", ...Object.entries(MEANINGS).slice(0, -1).map(entry), flagged);
}

export const resultView = {
  title: "Result",
  draw: () =>
    byId("view").replaceChildren(
      element("div.column", {}, standing(), changes(), disagreements(), unmatched(), nextSteps(), glossary()),
    ),
  hints: [],
  keys: {},
};
