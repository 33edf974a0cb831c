// The keyboard. A key never decides while a filter or a dialog has the focus, nor about a row that is off screen.

import { ACTIONS, keysFor } from "#page/actions.js";
import { undo } from "#page/decisions.js";
import { byId, element, isInView } from "#page/elements.js";
import { goTo, place } from "#page/place.js";

/** The key as the views name it. On a keyboard without Latin letters, a letter key goes by its place. */
function keyName(event) {
  if (event.key.length > 1) return event.key;
  const isLatin = event.key.charCodeAt(0) < 128;
  return (isLatin || !event.code.startsWith("Key") ? event.key : event.code.slice(3)).toLowerCase();
}

function commonKeys(views) {
  const names = Object.keys(views);
  const numbers = names.map((_, place) => String(place + 1));
  return {
    ...keysFor(numbers, (key) => goTo({ view: names[Number(key) - 1] })),
    z: undo,
    "/": () => byId("search").focus(),
  };
}

function onKeyInFilter(event) {
  if (event.isComposing || !["Enter", "Escape"].includes(event.key)) return;
  event.preventDefault();
  byId("view").focus();
}

export function onKey(event, views) {
  if (
    event.ctrlKey ||
    event.metaKey ||
    event.altKey ||
    event.defaultPrevented ||
    document.querySelector("dialog[open]")
  )
    return;
  if (event.target.matches("select, #search")) return onKeyInFilter(event);
  const key = keyName(event);
  const decides = Object.hasOwn(ACTIONS, key);
  // A key that is held down would decide rows faster than anyone can see them.
  if (event.repeat && (decides || ["Enter", " ", "z"].includes(key))) return event.preventDefault();
  if (["Enter", " "].includes(key) && event.target.matches("button, input")) return;

  const handlers = { ...commonKeys(views), ...views[place.view].keys };
  if (!Object.hasOwn(handlers, key)) return;
  event.preventDefault();
  const current = document.querySelector("#view .current");
  if (decides && current && !isInView(current)) current.scrollIntoView({ block: "nearest" });
  else handlers[key]();
}

export function drawKeyHints(views) {
  const view = views[place.view];
  const hints = [...view.hints, view.hasFilters && ["/", "search"], [`1–${Object.keys(views).length}`, "views"]].filter(
    Boolean,
  );
  const typing = element(
    "span.while-typing",
    {},
    "Keys go to the filter now. Press Enter to give them back to the rows.",
  );
  byId("keys").replaceChildren(
    typing,
    ...hints.map(([keys, words]) => element("span.hint", {}, element("kbd", {}, keys), ` ${words}`)),
  );
}

/** After a click with the mouse, Space and Enter must not press the same button again. */
export function releaseFocus(event) {
  if (event.detail > 0 && event.target.closest("button, #undecided") && !event.target.closest("dialog"))
    byId("view").focus({ preventScroll: true });
}
