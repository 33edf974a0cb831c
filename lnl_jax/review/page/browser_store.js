// Keeps the decisions of report.html: those that the audit was given, and on top of them this browser's changes.

import { agreed, clearAnswers, setAnswers } from "#page/answers.js";
import { asDecision, DISPUTED, data, givenLabel, isClass, rowOfId } from "#page/audit.js";
import {
  hasUnstoredEntries,
  isOwnEntry,
  migrateFirstFormat,
  ownLog,
  writeChanges,
  writeEntry,
} from "#page/browser_log.js";
import { count } from "#page/elements.js";
import { markOf } from "#page/identity.js";
import { shortNames } from "#page/names.js";
import { draw } from "#page/redraw.js";

/** @typedef {import("#page/audit.js").Decision} Decision */
/** @typedef {import("#page/browser_log.js").Change} Change */

/** What a decision shares with its copies in other files, as in decisions_file.py. */
const identityOf = ({ label, time }) => `${time}:${isClass(label) ? label : ""}`;
export const isKnownLabel = (label) => !isClass(label) || shortNames.has(label);

const fromAudit = Map.groupBy(data.answers.map(asDecision), (decision) => decision.id);

/** @type {Map<string, Change[]>} This browser's changes of each id, the latest last. */
const changesOf = new Map();
/** @type {Map<string, Change>} The latest change of each row that is not on this page. A download passes it on. */
const strays = new Map();
/** The ids that are not as they were in the last download. */
const changedSinceDownload = new Set();
let lastDownload = 0;

/**
 * The decisions on an id that stand after `changes`. One of the audit's that no change saw still stands.
 * @returns {Decision[]}
 */
function standing(id, changes = changesOf.get(id) ?? []) {
  const given = fromAudit.get(id) ?? [];
  const withdrawn = new Set(given.filter((each) => each.isWithdrawn).map(identityOf));
  const isReplaced = (each) =>
    withdrawn.has(identityOf(each)) ||
    changes.some((change) => change.saw?.includes(identityOf(each)) ?? each.time <= change.time);
  const others = given.filter((each) => !isReplaced(each));
  const latest = changes.at(-1);
  const own = latest && latest.label !== null ? [{ ...latest, ...markOf(latest.row), source: "" }] : [];
  return [...others.map((each) => ({ ...each, source: each.source || "decisions.csv" })), ...own];
}

const downloadedChanges = (id) => (changesOf.get(id) ?? []).filter((change) => change.time <= lastDownload);

function update(id) {
  const answers = standing(id);
  setAnswers(id, answers);
  if (agreed(answers) === agreed(standing(id, downloadedChanges(id)))) changedSinceDownload.delete(id);
  else changedSinceDownload.add(id);
}

/** @param {Change} change */
function apply(change) {
  if (change.row === undefined || !isKnownLabel(change.label)) {
    strays.set(`${change.digest}:${change.id}`, change);
    return;
  }
  const id = data.id[change.row];
  const earlier = changesOf.get(id) ?? [];
  changesOf.set(id, change.label === DISPUTED ? earlier.slice(0, -1) : [...earlier, change]);
  update(id);
}

/**
 * If the audit was given a download from this browser, the time of that download, and else 0. The file then speaks
 * for all changes up to it, with whatever was edited or removed by hand.
 */
function givenToAuditUpTo({ changes, downloads }) {
  const isInFile = (change) => fromAudit.get(data.id[change.row])?.some((each) => each.time === change.time);
  const latest = changes.findLast(isInFile)?.time ?? 0;
  return latest && (downloads.find((time) => time >= latest) ?? latest);
}

function load() {
  for (const each of [changesOf, strays, changedSinceDownload]) each.clear();
  clearAnswers();
  const log = ownLog();
  lastDownload = log.downloads.at(-1) ?? 0;
  for (const id of fromAudit.keys()) update(id);
  const inFileUpTo = givenToAuditUpTo(log);
  for (const change of log.changes) if (change.time > inFileUpTo) apply(change);
}

function save(labels) {
  // Later than all that it overrules, even if the clock has been set back.
  const time = labels.reduce(
    (latest, [id]) => Math.max(latest, (changesOf.get(id)?.at(-1)?.time ?? 0) + 1),
    Math.max(Date.now(), lastDownload + 1),
  );
  const changes = labels.map(([id, label]) => {
    const row = rowOfId.get(id);
    const typical = label === givenLabel(row) ? [] : (data.typical[data.classes.indexOf(label)] ?? []);
    const examples = typical.map((each) => data.digest[each]).join(" ");
    return { ...markOf(row), row, label, time, examples, saw: standing(id).map(identityOf) };
  });
  writeChanges(`${time}:${Math.random().toString(36).slice(2, 8)}`, changes);
  changes.forEach(apply);
}

export const isDecision = (change) => ![null, DISPUTED].includes(change.label);
const strayDecisions = () => [...strays.values()].filter(isDecision);
const notDownloaded = () =>
  changedSinceDownload.size + strayDecisions().filter((stray) => stray.time > lastDownload).length;

/** The decisions on an id that stand, and as withdrawn those that no longer do but may lie in some file. */
function linesOf(id) {
  const lines = new Map();
  const downloaded = downloadedChanges(id).filter(isDecision);
  for (const each of [...(fromAudit.get(id) ?? []), ...downloaded])
    lines.set(identityOf(each), { ...each, ...markOf(rowOfId.get(id)), isWithdrawn: true });
  for (const each of standing(id)) lines.set(identityOf(each), each);
  return [...lines.values()];
}

/** All that a file of decisions must hold. From now on it counts as downloaded. */
function takeForDownload() {
  load();
  const ids = [...new Set([...fromAudit.keys(), ...changesOf.keys()])].filter((id) => rowOfId.has(id));
  const lines = [...ids.flatMap(linesOf), ...data.unmatched.map(asDecision), ...strayDecisions()];
  const changes = [...changesOf.values(), [...strays.values()]].flat();
  lastDownload = changes.reduce((latest, change) => Math.max(latest, change.time), Date.now());
  changedSinceDownload.clear();
  writeEntry(`download:${lastDownload}`, 1);
  return lines;
}

export function browserStore() {
  migrateFirstFormat();
  load();
  addEventListener("storage", (event) => {
    if (event.key !== null && !isOwnEntry(event.key)) return;
    load();
    draw();
  });
  return {
    save,
    takeForDownload,
    unmatched: () => [...data.unmatched.map(asDecision).filter((each) => !each.isWithdrawn), ...strayDecisions()],
    status: () => `${count(notDownloaded())} not yet downloaded`,
    isAtRisk: () => hasUnstoredEntries() && notDownloaded() > 0,
  };
}
