// Where the reviewer is: the view, its filters and the current row. The tab remembers it across a reload.

import { data, rankOf } from "#page/audit.js";
import { byId } from "#page/elements.js";
import { draw } from "#page/redraw.js";

const PLACE_KEY = `lnl-place:${location.pathname}`;
const UNDO_STEPS_KEPT = 50;
export const NO_FILTERS = { group: "flagged", given: "", suggested: "", split: "", search: "", region: null };

/**
 * `view` is null until a first one is chosen. `row` is the list's current row, and `gridRow` the grid's first.
 * `unticked` holds the grid's decided exceptions. `question` and `copies` are places in the spot check and in the copies.
 * `isPastEnd` says that the last row has been decided, so that one key too many decides nothing.
 */
export const place = {
  view: null,
  ...NO_FILTERS,
  undecided: false,
  row: null,
  gridRow: null,
  unticked: [],
  largeCells: false,
  question: null,
  copies: 0,
  copiesKind: "all",
  isPastEnd: false,
};

/** The steps that can be undone, the latest last: `{changes: [[id, before, after]], place}`. */
export const undoSteps = [];

export function savePlace() {
  try {
    sessionStorage.setItem(
      PLACE_KEY,
      JSON.stringify({ stamp: data.stamp, place, undoSteps: undoSteps.slice(-UNDO_STEPS_KEPT) }),
    );
  } catch {
    // Without storage, a reload starts from the first view. No decision depends on this.
  }
}

/** Returns false if this tab has not shown this audit before. */
export function restorePlace() {
  let saved = null;
  try {
    saved = JSON.parse(sessionStorage.getItem(PLACE_KEY));
  } catch {
    // As in savePlace.
  }
  if (saved?.stamp !== data.stamp) return false;
  Object.assign(place, saved.place);
  undoSteps.push(...saved.undoSteps);
  return true;
}

/** Changes the place, and draws it. A change of view is a step in the tab's history, so that Back returns. */
export function goTo(changes, { isStep = true } = {}) {
  const changesView = "view" in changes && changes.view !== place.view;
  if (changesView && isStep) history.replaceState({ stamp: data.stamp, place }, "");
  Object.assign(place, { isPastEnd: false }, changes);
  if (changesView && isStep) history.pushState({ stamp: data.stamp, place }, "");
  if (changesView) byId("view").scrollTop = 0;
  draw({ reveal: true, refilters: true });
}

/** @param {PopStateEvent} event */
export function onBackOrForward({ state }) {
  for (const dialog of [byId("chooser"), byId("viewer")]) dialog.close();
  if (state?.stamp === data.stamp) goTo(state.place, { isStep: false });
}

/** Where `row` is in `rows`, or if it has dropped out of them, where the next one in the audit's order is. */
export function placeAmong(rows, row) {
  if (row === null) return 0;
  const exact = rows.indexOf(row);
  const next = exact >= 0 ? exact : rows.findIndex((other) => rankOf[other] > rankOf[row]);
  return next >= 0 ? next : Math.max(rows.length - 1, 0);
}
