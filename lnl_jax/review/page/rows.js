// How a row looks: its picture, text or cells, and what is known of it.

const MOST_ENLARGED = 10;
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

function cellText(column, row) {
  const cell = data.cells[column][row];
  return typeof cell === "number" && !Number.isInteger(cell) ? String(Number(cell.toPrecision(6))) : String(cell);
}

/** A row's content in as little room as it is given. */
function preview(row) {
  if (data.shows === "pictures") return picture(row);
  if (data.shows === "texts") return element("span.text", { dir: "auto" }, data.texts[row]);
  if (data.shows === "ids") return element("span.text", { dir: "auto" }, data.id[row]);
  return cellsInLine(row);
}

/** The parts of a row that stand beside its main one. */
function otherParts(row) {
  const caption = data.shows === "pictures" && data.texts && element("span.text", { dir: "auto" }, data.texts[row]);
  const cells = data.shows !== "cells" && data.cells && cellsInLine(row);
  return [caption, cells].filter(Boolean).map((part) => element("p.other-part", {}, part));
}

function cellsInLine(row) {
  const cells = data.columns.flatMap((name, column) => [
    element("bdi.note", {}, name),
    " ",
    element("bdi", {}, cellText(column, row) || "–"),
    " ",
  ]);
  return element("span.text", {}, ...cells);
}

/** A preview that enlarges when clicked. Of many on one screen, only those of the current row take the Tab key. */
function enlargeable(row, isCurrent = true) {
  return button(preview(row), () => enlarge(row), {
    className: "preview",
    title: `${data.id[row]} (click to enlarge)`,
    tabIndex: isCurrent ? 0 : -1,
  });
}

/** All of a row's content, at the size of its box. */
function wholeContent(row) {
  if (data.shows === "pictures") return fullPicture(row);
  if (data.shows !== "cells") return preview(row);
  const cell = (name, column) =>
    element("div", {}, element("dt.note", {}, name), element("dd", { dir: "auto" }, cellText(column, row) || "–"));
  return element("dl.cells", {}, ...data.columns.map(cell));
}

/** The thumbnail at once, and the picture at full size as soon as it has loaded, if its file is at hand. */
function fullPicture(row) {
  const image = picture(row);
  const address = server ? `picture/${data.stamp}/${row}` : data.links[row];
  // Enlarged further, a tiny picture only gets harder to make out.
  image.onload = () => (image.style.maxHeight = `${MOST_ENLARGED * image.naturalHeight}px`);
  if (address && isReadable(row)) element("img", { onload: () => (image.src = address), src: address });
  return image;
}

/** A row's cells above those of other rows, with the differences marked. */
function comparisonTable(row, others) {
  const line = (heading, each) => {
    const cell = (_, column) => {
      const differs = data.cells[column][each] !== data.cells[column][row];
      return element(differs ? "td.differs" : "td", { dir: "auto" }, cellText(column, each));
    };
    return element("tr", { title: data.id[each] }, element("th", {}, heading), ...data.columns.map(cell));
  };
  const header = element("tr.note", {}, element("th"), ...data.columns.map((name) => element("th", {}, name)));
  const lines = others.map((other) => line(labelElement(givenLabel(other), shortName), other));
  return element("div.comparison", {}, element("table", {}, header, line("this row", row), ...lines));
}

/** A row's id, after any parts of the row that its preview does not show. */
function idLine(row) {
  const facts = [data.split?.[row], flawOf.get(row)].filter(Boolean).map((fact) => element("span.tag", {}, fact));
  const line = element("p.note", {}, "id ", element("bdi.id", {}, data.id[row]), ...facts);
  const parts = otherParts(row);
  return parts.length ? element("div", {}, ...parts, line) : line;
}

function verdictLine(row) {
  const verdict = verdictOf(row);
  const word = element(`b.${verdict}`, { title: MEANINGS[verdict] }, verdict);
  if (verdict === "unreadable") return paragraph(word, ` ${reasonOfId.get(data.id[row]) ?? ""}`);
  const chance =
    givenLabel(row) === undefined ? "it has no label" : `${percent(data.pWrong[row] / 1000)} chance of a wrong label`;
  return paragraph(word, " ", element("span.note", {}, chance));
}

/** What has been decided about a row. It always takes a line, so that deciding moves nothing on the screen. */
function decisionLine(row) {
  if (saving.has(data.id[row])) return element("p.decision.note", {}, "saving…");
  if (!isDecided(row)) return element("p.decision");
  const label = decisionOf(row);
  return element(
    "p.decision.keep",
    {},
    label === givenLabel(row) ? "✓ kept as " : "✓ decided: ",
    labelElement(label, shortName),
  );
}

/** A few trusted pictures that are typical of a class. */
function typicalPictures(classNumber, except, isCurrent = true) {
  const rows = (data.typical[classNumber] ?? []).filter((row) => row !== except);
  return element("div.examples", {}, ...rows.map((row) => enlargeable(row, isCurrent)));
}
