// Making, withdrawing and undoing decisions. A "change" is [id, label], with null for a decision withdrawn.

import { intendedLabel, saving } from "#page/answers.js";
import { data, isReadable } from "#page/audit.js";
import { clearNotice, showNotice } from "#page/elements.js";
import { goTo, place, undoSteps } from "#page/place.js";
import { draw } from "#page/redraw.js";
import { store } from "#page/store.js";

/** The place to go back to after a failed save, once every decision that is on its way has an answer. */
let rollback = null;

/** Hands changes to the store. If it fails, they are not made, and the page goes back to `placeBefore` to say so. */
async function save(changes, placeBefore) {
  for (const change of changes) saving.set(change[0], change);
  let failure = null;
  try {
    await store.save(changes);
  } catch (error) {
    failure = error;
  }
  for (const change of changes) if (saving.get(change[0]) === change) saving.delete(change[0]);
  if (failure) {
    rollback ??= placeBefore; // of several quick decisions that all fail, go back to the first
    showNotice("unsaved", `That decision was not saved: ${failure.message}. All earlier ones are safe.`);
  } else if (rollback === null) {
    clearNotice("unsaved");
  }
  if (rollback !== null && !saving.size) {
    goTo(rollback);
    rollback = null;
  } else {
    draw();
  }
  return failure === null;
}

/** Decides each of `rows` as `labelOf(row)`: a label, null to withdraw, or undefined to leave the row alone. */
export async function decide(rows, labelOf) {
  const steps = rows.filter(isReadable).map((row) => [data.id[row], intendedLabel(data.id[row]), labelOf(row)]);
  const changes = steps.filter(([, before, after]) => after !== undefined && after !== before);
  if (!changes.length) return;
  const step = { changes, place: structuredClone(place) };
  undoSteps.push(step);
  const isSaved = await save(
    changes.map(([id, , after]) => [id, after]),
    step.place,
  );
  if (!isSaved && undoSteps.includes(step)) undoSteps.splice(undoSteps.indexOf(step), 1);
  if (!isSaved) draw();
}

/** Takes back the last step and returns to its rows. A row that another tab has decided since stays as it is. */
export async function undo() {
  const step = undoSteps.pop();
  if (!step) return;
  const untouched = step.changes.filter(([id, , after]) => intendedLabel(id) === after);
  const saved = save(
    untouched.map(([id, before]) => [id, before]),
    step.place,
  );
  goTo(step.place);
  if (await saved) return;
  undoSteps.push(step);
  draw();
}
