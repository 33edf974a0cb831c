// How a row looks: its picture, text or cells, and what is known of it.

import { decisionOf, isAnswered, isDecided, isDisputed, isLeftOut, saving } from "#page/answers.js";
import { data, flawOf, givenLabel, isReadable, MEANINGS, reasonOfId, server, verdictOf } from "#page/audit.js";
import { byId, element, paragraph, percent } from "#page/elements.js";
import { labelElement, shortName } from "#page/names.js";

const MOST_ENLARGED = 10;
const LONG_CELL = 60; // characters, past which a cell gets a line of its own
const MOST_COLUMNS = 300;
const thumbnails = byId("thumbnails").textContent.split(",");

/** The row's picture as report.html holds it, or else its file, or "" if there is neither. */
function thumbnailAddress(row) {
  if (server) return `thumbnail/${data.stamp}/${row}`;
  return thumbnails[row] ? `data:image/webp;base64,${thumbnails[row]}` : data.links[row];
}

function picture(row) {
  const missing = () => element("span.picture.note", {}, "no picture");
  if (!isReadable(row) || !thumbnailAddress(row)) return missing();
  const image = element("img.picture", {
    src: thumbnailAddress(row),
    alt: data.id[row],
    decoding: "sync",
    draggable: false,
  });
  image.onerror = () => image.replaceWith(missing());
  return image;
}

export const cellText = (column, row) => String(data.cells[column][row]);

/** The columns that are shown beside other rows. A row that is enlarged shows all. */
export const firstColumns = data.columns?.slice(0, MOST_COLUMNS) ?? [];

/** A row's content in as little room as it is given. */
export function preview(row) {
  if (data.shows === "pictures") return picture(row);
  if (data.shows === "texts") return element("span.text", { dir: "auto" }, data.texts[row]);
  if (data.shows === "ids") return element("span.text", { dir: "auto" }, data.id[row]);
  return cellsInLine(row);
}

/** The parts of a row that stand beside its main one. */
export function otherParts(row) {
  const caption = data.shows === "pictures" && data.texts && element("span.text", { dir: "auto" }, data.texts[row]);
  const cells = data.shows !== "cells" && data.cells && cellsInLine(row);
  return [caption, cells].filter(Boolean).map((part) => element("p.other-part", {}, part));
}

function cellsInLine(row) {
  const cells = firstColumns.flatMap((name, column) => [
    element("bdi.note", {}, name),
    " ",
    element("bdi", {}, cellText(column, row) || "–"),
    " ",
  ]);
  return element("span.text", {}, ...cells);
}

function allCells(row) {
  const cell = (name, column) => {
    const text = cellText(column, row);
    const parts = [element("dt.note", {}, name), element("dd", { dir: "auto" }, text || "–")];
    return element(text.length > LONG_CELL ? "div.long" : "div", {}, ...parts);
  };
  return element("dl.cells", {}, ...data.columns.map(cell));
}

/** Every part of a row, uncut. */
export function wholeContent(row) {
  if (data.shows === "ids") return [preview(row)];
  const text = data.texts && element("span.text", { dir: "auto" }, data.texts[row]);
  const others = [text, data.cells && allCells(row)].filter(Boolean);
  if (data.shows !== "pictures") return others;
  return [fullPicture(row), others.length > 0 && element("div.beside", {}, ...others)];
}

/** The thumbnail at once, and the picture at full size as soon as it has loaded, if its file is at hand. */
function fullPicture(row) {
  const image = picture(row);
  const address = server ? `picture/${data.stamp}/${row}` : data.links[row];
  // Enlarged further, a tiny picture only gets harder to make out.
  image.onload = () => {
    image.style.maxHeight = `${MOST_ENLARGED * image.naturalHeight}px`;
  };
  if (address && isReadable(row)) element("img", { onload: () => image.setAttribute("src", address), src: address });
  return image;
}

/** A row's cells above those of other rows, with the differences marked. */
export function comparisonTable(row, others) {
  const line = (heading, each) => {
    const cell = (_, column) => {
      const differs = data.cells[column][each] !== data.cells[column][row];
      return element(
        differs ? "td.differs" : "td",
        { dir: "auto", title: cellText(column, each) },
        cellText(column, each),
      );
    };
    return element("tr", { title: data.id[each] }, element("th", {}, heading), ...firstColumns.map(cell));
  };
  const header = element("tr.note", {}, element("th"), ...firstColumns.map((name) => element("th", {}, name)));
  const lines = others.map((other) => line(labelElement(givenLabel(other), shortName), other));
  return element("div.comparison", {}, element("table", {}, header, line("this row", row), ...lines));
}

/** A row's id, after any `parts` of the row that its preview does not show. */
export function idLine(row, parts = otherParts(row)) {
  const facts = [data.split?.[row], flawOf.get(row)].filter(Boolean).map((fact) => element("span.tag", {}, fact));
  const line = element("p.note", {}, "id ", element("bdi.id", {}, data.id[row]), ...facts);
  return parts.length ? element("div", {}, ...parts, line) : line;
}

export function verdictLine(row) {
  const verdict = verdictOf(row);
  const word = element(`b.${verdict}`, { title: MEANINGS[verdict] }, verdict);
  if (verdict === "unreadable") return paragraph(word, ` ${reasonOfId.get(data.id[row]) ?? ""}`);
  if (verdict === "left_out") return paragraph(element("b.note", {}, "left out of the audit"));
  const chance =
    givenLabel(row) === undefined ? "it has no label" : `${percent(data.pWrong[row] / 1000)} chance of a wrong label`;
  return paragraph(word, " ", element("span.note", {}, chance));
}

/** What has been decided about a row. It always takes a line, so that deciding moves nothing on the screen. */
export function decisionLine(row) {
  if (saving.has(data.id[row])) return element("p.decision.note", {}, "saving…");
  if (!isDecided(row)) return element("p.decision.relabel", {}, isDisputed(row) && "disputed");
  if (!isAnswered(row))
    return element("p.decision.note", {}, isLeftOut(row) ? "✓ left out" : "passed; its label stays");
  const label = decisionOf(row);
  return element(
    "p.decision.keep",
    {},
    label === givenLabel(row) ? "✓ kept as " : "✓ decided: ",
    labelElement(label, shortName),
  );
}
