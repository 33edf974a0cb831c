// The dialog that shows one row as large as the window allows. It shows no verdict, since the spot check uses it.

import { data, givenLabel } from "#page/audit.js";
import { button, byId, element, paragraph } from "#page/elements.js";
import { labelElement } from "#page/names.js";
import { idLine, preview, wholeContent } from "#page/rows.js";

export function enlarge(row) {
  const viewer = byId("viewer");
  const content = element("div.whole", { tabIndex: 0 }, ...wholeContent(row));
  const close = button(["Close", element("kbd", {}, "Esc")], () => viewer.close(), { autofocus: true });
  const toggleZoom = () => content.classList.toggle("actual-size");
  const zoom = data.shows === "pictures" && button("Fit or actual size", toggleZoom);
  const caption = element(
    "div.caption",
    {},
    element("div", {}, paragraph("labelled ", labelElement(givenLabel(row))), idLine(row, [])),
    zoom,
    close,
  );
  viewer.replaceChildren(caption, content);
  viewer.onclick = (event) => event.target === viewer && event.detail === 1 && viewer.close();
  viewer.onkeydown = (event) => {
    if (event.key !== "e" || event.repeat) return;
    event.stopPropagation();
    viewer.close();
  };
  viewer.showModal();
}

/** A preview that enlarges when clicked. Of many on one screen, only those of the current row take the Tab key. */
export function enlargeable(row, isCurrent = true) {
  return button(preview(row), () => enlarge(row), {
    className: "preview",
    title: `${data.id[row]} (click to enlarge)`,
    tabIndex: isCurrent ? 0 : -1,
  });
}

/** A few trusted pictures that are typical of a class. */
export function typicalPictures(classNumber, except, isCurrent = true) {
  const rows = (data.typical[classNumber] ?? []).filter((row) => row !== except);
  return element("div.examples", {}, ...rows.map((row) => enlargeable(row, isCurrent)));
}
