// What people have said of each row. Only a store changes it, once a decision is safe.
// A label is a class, NO_CLASS, LEFT_OUT or CANNOT_TELL.

import { CANNOT_TELL, DISPUTED, data, LEFT_OUT } from "#page/audit.js";

/** @typedef {{label: string, source: string}} Answer `source` names a colleague's file, or is "". */

/** @type {Map<string, string>} The label of each decided id. */
export const decisions = new Map();
/** @type {Map<string, Answer[]>} The answers on each id that people decide differently. */
export const disputes = new Map();
/** @type {Map<string, [string, string | null]>} The latest change of each id that is still on its way to the store. */
export const saving = new Map();

/**
 * What several answers come to: a label, DISPUTED, or null if there are none. The rule is that of decisions.py.
 * @param {Answer[]} answers
 */
export function agreed(answers) {
  const labels = new Set(answers.map((answer) => answer.label));
  if (!labels.size) return null;
  if (labels.has(LEFT_OUT)) return LEFT_OUT;
  labels.delete(CANNOT_TELL);
  return labels.size > 1 ? DISPUTED : ([...labels][0] ?? CANNOT_TELL);
}

/** @param {Answer[]} answers */
export function setAnswers(id, answers) {
  const outcome = agreed(answers);
  decisions.delete(id);
  disputes.delete(id);
  if (outcome === DISPUTED) disputes.set(id, answers);
  else if (outcome !== null) decisions.set(id, outcome);
}

export function clearAnswers() {
  decisions.clear();
  disputes.clear();
}

export const decisionOf = (row) => decisions.get(data.id[row]);
export const isDecided = (row) => decisions.has(data.id[row]);
export const isDisputed = (row) => disputes.has(data.id[row]);
export const isLeftOut = (row) => decisionOf(row) === LEFT_OUT;
/** A person has said what the row is. */
export const isAnswered = (row) => isDecided(row) && !isLeftOut(row) && decisionOf(row) !== CANNOT_TELL;

/** A row's label, DISPUTED or null, once all that is on its way has been saved. */
export function intendedLabel(id) {
  if (saving.has(id)) return saving.get(id)[1];
  return disputes.has(id) ? DISPUTED : (decisions.get(id) ?? null);
}

export const isOpen = (row) => [null, DISPUTED].includes(intendedLabel(data.id[row]));
