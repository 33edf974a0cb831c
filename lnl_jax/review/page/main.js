// Draws the page around the current view, and starts it.

import { decisions, disputes, isOpen } from "#page/answers.js";
import { data, server } from "#page/audit.js";
import { undo } from "#page/decisions.js";
import { download } from "#page/download.js";
import { button, byId, count, counted } from "#page/elements.js";
import { remainingSentence, tally, wrongSentence } from "#page/estimates.js";
import { drawFilters, refilter, setUpFilters } from "#page/filters.js";
import { drawKeyHints, onKey, releaseFocus } from "#page/keys.js";
import { offerOtherPagesDecisions } from "#page/other_pages.js";
import { goTo, onBackOrForward, place, restorePlace, savePlace, undoSteps } from "#page/place.js";
import { draw, drawWith } from "#page/redraw.js";
import { store } from "#page/store.js";
import { classesView } from "#page/views/classes.js";
import { copiesView } from "#page/views/copies.js";
import { gridView } from "#page/views/grid.js";
import { listView } from "#page/views/list.js";
import { mapView } from "#page/views/map.js";
import { resultView } from "#page/views/result.js";
import { spotCheckView } from "#page/views/spot_check.js";

/**
 * @typedef {object} View
 * @property {string} title
 * @property {() => void} draw Fills #view and #toolbar.
 * @property {Record<string, () => void>} keys
 * @property {string[][]} hints About the keys.
 * @property {boolean} [hasFilters]
 * @property {() => void} [onScroll]
 * @property {boolean} [isAbsent] This audit gives it nothing to show.
 */

/** @type {Record<string, View>} */
const ALL_VIEWS = {
  spotCheck: spotCheckView,
  list: listView,
  grid: gridView,
  classes: classesView,
  map: mapView,
  copies: copiesView,
  result: resultView,
};
const VIEWS = Object.fromEntries(Object.entries(ALL_VIEWS).filter(([, view]) => !view.isAbsent));

function drawHeader() {
  const counts = tally();
  const size = `${counted(data.estimate.rows, "row")} in ${count(data.classes.length)} classes.`;
  const remaining = place.view === "spotCheck" ? "" : remainingSentence(counts);
  byId("overview").textContent = `${size} ${wrongSentence(counts)} ${remaining}`;
  const disputed = disputes.size ? `; ${count(disputes.size)} disputed` : "";
  byId("progress").textContent = `${count(decisions.size)} decided, ${store.status()}${disputed}`;
  byId("undo").disabled = !undoSteps.length;
  const tab = ([name, view]) =>
    button(view.title, () => goTo({ view: name }), { id: `tab-${name}`, ariaPressed: String(name === place.view) });
  byId("tabs").replaceChildren(...Object.entries(VIEWS).map(tab));
}

/**
 * Draws everything anew, keeping the scroll position and the focus.
 * @param {import("#page/redraw.js").DrawOptions} options
 */
function drawPage({ reveal, refilters }) {
  if (refilters) refilter();
  const view = VIEWS[place.view];
  const focused = document.activeElement;
  const scrolled = byId("view").scrollTop;
  document.body.className = `shows-${data.shows} in-${place.view}`;
  drawHeader();
  drawKeyHints(VIEWS);
  byId("filters").hidden = !view.hasFilters;
  if (view.hasFilters) drawFilters();
  byId("toolbar").replaceChildren();
  view.draw();
  byId("view").scrollTop = scrolled;
  if (reveal) document.querySelector("#view .current")?.scrollIntoView({ block: "nearest" });
  if (!focused.isConnected) restoreFocus(focused.id);
  savePlace();
}

/** Gives the focus to the new button of that id, unless that belongs to a row that is no longer the current one. */
function restoreFocus(id) {
  const successor = id && byId(id);
  const takesFocus = successor && !successor.disabled && successor.tabIndex === 0;
  (takesFocus ? successor : byId("view")).focus({ preventScroll: true });
}

function start() {
  drawWith(drawPage);
  document.title = `Label audit: ${data.title}`;
  byId("title").textContent = data.title;
  byId("download").hidden = Boolean(server);
  byId("audit-again").hidden = !server;
  byId("download").onclick = (event) => event.detail < 2 && download();
  byId("audit-again").onclick = () => store.auditAgain();
  byId("undo").onclick = undo;
  byId("view").onscroll = () => VIEWS[place.view].onScroll?.();
  byId("auditing").oncancel = (event) => event.preventDefault();
  addEventListener("keydown", (event) => onKey(event, VIEWS));
  addEventListener("popstate", onBackOrForward);
  addEventListener("click", releaseFocus, { capture: true });
  addEventListener("resize", () => draw({ reveal: true }));
  addEventListener("beforeunload", (event) => store.isAtRisk() && event.preventDefault());
  setUpFilters();

  if (!restorePlace()) {
    const isToppedUp = data.estimate.toppedUp > 0;
    const isSampleEnough = !data.spotCheck.some(isOpen) || (data.estimate.range[1] !== null && !isToppedUp);
    place.view = isSampleEnough ? "list" : "spotCheck";
    place.undecided = decisions.size > 0; // a later round starts where the last one stopped
  }
  if (!server) offerOtherPagesDecisions();
  goTo({ isPastEnd: place.isPastEnd });
  byId("view").focus({ preventScroll: true });
}

start();
